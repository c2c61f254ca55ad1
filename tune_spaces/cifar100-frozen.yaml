# FedTA, its ablations and the other frozen-backbone methods. It needs data.root
scenario: cifar100-small
search: one-at-a-time
seeds: [42, 1999, 2024]
set: {data.holdout: 0.1, method.head_epochs: 10}
space:
  method.name: [fedta, fedvit, fedl2p, feddualp, fedmgp]
  method.tail_anchor: [false]
  method.sikf: [false]
  method.bgps: [false]
  method.token: [class]
  method.weight_decay: [0]
