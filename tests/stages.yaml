# cifar100-small, shrunk until a run takes a fraction of a second. It needs data.root
extends: cifar100-small
rounds: 4
clients_per_task: 2
stages: {count: 2, private_classes: 3, public_classes: 1, surrogate: 1}
data: {size: [32, 32], holdout: 0.3}
model: {encoder: test_vit, pretrained: false}
stages.convnet.encoder: test_resnet
method: {anchor_epochs: null, fusion_epochs: 1}
train: {batch_size: 8}
eval: {every: 1}
