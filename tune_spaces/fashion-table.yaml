# The eight cells of Flower's table for Fashion-MNIST. It needs data.root
scenario: fashion-niid
seeds: [0]
space:
  data.partition: [equal, dirichlet]
cases:
  - {method.name: [fedavg, scaffold, fednova]}
  - {method.name: fedprox, method.mu: 0.01}
