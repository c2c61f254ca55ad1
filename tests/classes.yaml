# fashion-devices, shrunk until a run takes a fraction of a second. It needs data.root
extends: fashion-devices
rounds: 4
clients_per_task: 6
clients_per_round: null
data: {name: class-folders, size: [16, 16], holdout: 0.2}
model: {encoder: lenet}
train: {batch_size: 8}
eval: {every: 2, subset: 8}
