# What FedTAP's lead in `study` is due to: it without each of our changes, and without a pool
scenario: quick
seeds: [10, 11, 12, 13, 14]
set: {data.holdout: 0.1, eval.every: 10, train.lr: 0.003, method.tau_k: 0.9}
cases:
  - {}
  - {method.projection: fitted}
  - {method.M: 1, method.apa: false}
  - {method.encoder_gain: false}
