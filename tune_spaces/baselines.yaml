# FedTAP beside local training and both kinds of FedAvg
scenario: quick
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, local, fedavg, fedavg-encoder]
