# Two rates for each method on real data, at half the steps, with study-tuning's main keys
scenario: nyud-small
seeds: [100]
set: {data.holdout: 0.1, eval.every: 0, train.samples_per_round: 32}
cases:
  - {method.name: [fedavg-encoder, local], train.lr: [0.0006, 0.002]}
  - {method.name: fedhca2, train.lr: [0.0006, 0.002], method.c: 0.1}
  - {method.name: fedtap-literal, train.lr: [0.0006, 0.002], method.tau_k: 0.9, method.d: 64}
  - {method.name: fedtap, train.lr: [0.0006, 0.002], method.tau_k: 0.9}
