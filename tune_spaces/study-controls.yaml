# FedTAP without each of our changes, without a pool, and without a pool or kin
scenario: quick
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
cases:
  - {method.name: [fedtap, fedavg-encoder]}
  - {method.spectral_power: 1}
  - {method.encoder_gain: false}
  - {method.recall: 0}
  - {method.M: 1, method.apa: false}
  - {method.M: 1, method.apa: false, method.kin: 1}
