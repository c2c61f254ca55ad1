# M, τ_k, δ_add and clients per task, one at a time (Figure 5)
scenario: crowd
search: one-at-a-time
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.M: [1, 3, 10, 30]
  method.tau_k: [0.3, 0.7, 0.9, 0.99]
  method.delta_add: [0, 0.15, 0.3, 0.6, 0.9]
  clients_per_task: [2, 8, 10]
