# Five methods on real data, each at its rate from study-nyud-tuning, on seeds that chose nothing
scenario: nyud-small
seeds: [10, 11, 12]
set: {data.holdout: 0.1, eval.every: 0}
cases:
  - {method.name: fedtap, train.lr: 0.002, method.tau_k: 0.9}
  - {method.name: fedavg-encoder, train.lr: 0.002}
  - {method.name: local, train.lr: 0.0006}
  - {method.name: fedhca2, train.lr: 0.0006, method.c: 0.1}
  - {method.name: fedtap-literal, train.lr: 0.0006, method.tau_k: 0.9, method.d: 64}
