# FedTAP beside the oracle, its controls and the paper's two best baselines, on seeds that chose nothing
scenario: crowd
seeds: [20, 21, 22, 23, 24]
set: {data.holdout: 0.1, eval.every: 0}
space:
  server.optimizer: [plain, whiten]
cases:
  - {method.name: [fedtap, fedavg-encoder, matfl]}
  - {method.name: fedavg, method.decoder: per-task}
  - {method.name: fedhca2, method.c: 0.1}
  - {method.M: 1, method.apa: false}
