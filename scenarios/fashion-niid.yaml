# The protocol of Li et al. (2022) on Fashion-MNIST: ten silos, all in every round. It needs data.root
rounds: 50
clients_per_task: 10
tasks: {class: active}
data:
  name: idx
  size: [28, 28]
  holdout: 0
  partition: dirichlet
  alpha: 0.5
  augment: {area: [1, 1], flip: false}
model:
  encoder: lenet-grey
method:
  name: fedavg
train:
  optimizer: sgd
  lr: 0.01
  momentum: 0.9
  weight_decay: 0
  reset_optimizer: true
  schedule: constant
  batch_size: 64
  epochs: 10
eval:
  every: 1
  subset: 10000
