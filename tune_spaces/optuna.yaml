# Optuna over M, τ_k, δ_add and clients per task
scenario: crowd
search: optuna
samples: 24
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.M: {low: 1, high: 30, log: true}
  method.tau_k: {low: 0.3, high: 1.0}
  method.delta_add: {low: 0.0, high: 0.9}
  clients_per_task: [2, 5, 8]
