# Two rates for each method of `nyud-study`. Only the hold-out is read, on a seed of its own.
# It needs data.root
scenario: nyud-frozen
seeds: [100]
space:
  train.lr: [0.00025, 0.0005]
cases:
  - {method.name: [fedtap, local, fedavg-encoder]}
  - {method.name: fedhca2, method.c: 0.1}
  - {method.name: fedavg, method.decoder: per-task}
