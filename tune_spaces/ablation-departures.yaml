# Each departure from the paper, undone on its own
scenario: quick
search: one-at-a-time
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedtap-literal, fedavg-encoder]
  method.projection: [fitted, dense]
  method.recall: [0]
  method.apply_to: [trained]
  method.rejoin: [keep]
  method.noise: [unit]
  method.temperature: [1]
  method.sparsity_sign: [printed]
  method.alignment: [0]
  method.prune_idle: [false]
