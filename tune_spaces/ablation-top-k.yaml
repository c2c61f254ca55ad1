# A subset chosen by τ_k, or of fixed size (Table 13)
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.top_k: [null, 1, 2, 3]
