# M, τ_k, δ_add and clients per task, one at a time (Figure 5)
scenario: quick
search: one-at-a-time
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.M: [5, 10, 20]
  method.tau_k: [0.5, 0.7, 0.9]
  method.delta_add: [0.1, 0.3, 0.5]
  clients_per_task: [2, 3, 5]
