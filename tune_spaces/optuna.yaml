# Optuna over M, τ_k, δ_add and clients per task
scenario: quick
search: optuna
samples: 24
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.M: {low: 3, high: 30, log: true}
  method.tau_k: {low: 0.3, high: 0.95}
  method.delta_add: {low: 0.1, high: 0.6}
  clients_per_task: [2, 3, 5]
