# FedTA and all its comparison methods in the paper's main setting, for GPUs. It needs data.root
scenario: cifar100
search: grid
seeds: [42, 1999, 2024]
set: {data.holdout: 0.1}
space:
  method.name:
    [fedta, fedvit, fedl2p, feddualp, fedmgp, fedavg, fedprox, fednova, fedlwf, target, mfcl, fedtap]
