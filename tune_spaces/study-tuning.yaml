# Four settings for each dense method, on a seed that `study` does not use
scenario: quick
seeds: [100]
set: {data.holdout: 0.1, eval.every: 0}
cases:
  - method.name: [local, fedavg, fedavg-encoder, central]
    train.lr: [0.002, 0.003, 0.0045, 0.007]
  - {method.name: fedprox, train.lr: [0.003, 0.006], method.mu: [0.001, 0.01]}
  - {method.name: ditto, train.lr: [0.003, 0.006], method.strength: [0.001, 0.1]}
  - {method.name: mocha, train.lr: [0.003, 0.006], method.strength: [0.001, 0.01]}
  - {method.name: matfl, train.lr: [0.003, 0.006], method.groups: [2, 3]}
  - {method.name: fedhca2, train.lr: [0.003, 0.006], method.c: [0.1, 0.4]}
  - {method.name: fedta, train.lr: [0.003, 0.006], method.contrastive_weight: [0.1, 1]}
  - {method.name: lander, train.lr: [0.003, 0.006], method.replay_weight: [0.1, 1]}
  - {method.name: [fedtap, fedtap-literal], train.lr: [0.003, 0.006], method.tau_k: [0.7, 0.9]}
