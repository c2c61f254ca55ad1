# Fashion-MNIST on 1,000 devices without state, of which 50 train in a round. It needs data.root
extends: fashion-niid
rounds: 200
clients_per_task: 1000
clients_per_round: 50
data:
  partition: equal
train:
  lr: 0.1
  momentum: 0
  batch_size: 10
  epochs: 1
eval:
  every: 10
