# Two rates for every dense method under each server optimiser, and more tries for the leaders.
# Only the hold-out is read, on a seed that `study` does not use.
scenario: crowd
seeds: [100]
set: {data.holdout: 0.1, data.test_images: 16, eval.every: 0}
space:
  server.optimizer: [plain, whiten]
cases:
  - method.name: [local, fedavg, fedprox, ditto, mocha, lander, fedta, central, fedtap-literal]
    train.lr: [0.002, 0.004]
  - {method.name: [fedtap, fedavg-encoder, matfl, fedhca2], train.lr: [0.002, 0.004, 0.008]}
  - {method.name: fedavg, method.decoder: per-task, train.lr: [0.002, 0.004, 0.008]}
  - {method.name: fedavg-encoder, train.lr: 0.016}
  - {method.name: matfl, method.groups: 5}
  - {method.name: fedhca2, method.c: 0.1}
