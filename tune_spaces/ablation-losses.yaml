# The diversity and sparsity losses (Table 5)
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.diversity_loss: [true, false]
  method.sparsity_loss: [true, false]
