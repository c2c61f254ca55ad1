# Every dense method at its best setting from study-tuning, on seeds that chose nothing
scenario: quick
seeds: [10, 11, 12, 13, 14]
set: {data.holdout: 0.1, eval.every: 10}
cases:
  - {method.name: fedtap, train.lr: 0.003, method.tau_k: 0.9}
  - {method.name: fedavg-encoder, train.lr: 0.0045}
  - {method.name: local, train.lr: 0.003}
  - {method.name: fedavg, train.lr: 0.0045}
  - {method.name: fedprox, train.lr: 0.003, method.mu: 0.001}
  - {method.name: ditto, train.lr: 0.006, method.strength: 0.1}
  - {method.name: mocha, train.lr: 0.003, method.strength: 0.001}
  - {method.name: matfl, train.lr: 0.003, method.groups: 2}
  - {method.name: fedhca2, train.lr: 0.003, method.c: 0.1}
  - {method.name: fedta, train.lr: 0.003, method.contrastive_weight: 0.1}
  - {method.name: central, train.lr: 0.002}
  - {method.name: fedtap-literal, train.lr: 0.003, method.tau_k: 0.9}
  - {method.name: lander, train.lr: 0.003, method.replay_weight: 0.1}
