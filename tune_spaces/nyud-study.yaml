# FedTAP beside the oracle, its controls and FedHCA², on photographs. It needs data.root
scenario: nyud-frozen
seeds: [20, 21, 22]
set: {eval.clients: 2}
space:
  clients_per_task: [2, 6]
cases:
  - {method.name: [fedtap, local, fedavg-encoder]}
  - {method.name: fedhca2, method.c: 0.1}
  - {method.name: fedavg, method.decoder: per-task}
