# FedTAP beside the oracle, with only two clients a task
scenario: quick
seeds: [20, 21, 22, 23, 24]
set: {data.holdout: 0.1, eval.every: 0}
space:
  server.optimizer: [plain, whiten]
cases:
  - {method.name: fedtap}
  - {method.name: fedavg, method.decoder: per-task}
