# FedTAP and two baselines under one server optimiser, plain and whitened, and FedTAP without a pool
scenario: quick
seeds: [0, 1, 2]
set: {data.holdout: 0.1, eval.every: 0}
space:
  server.optimizer: [plain, whiten]
cases:
  - {method.name: [fedtap, fedavg-encoder, local]}
  - {method.M: 1, method.apa: false}
