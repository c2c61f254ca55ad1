# FedTA's main setting: CIFAR-100, 5 clients, 5 stages of 8 classes, frozen ViT-B/16
rounds: 25
clients_per_task: 5
tasks:
  class: active
stages:
  count: 5
  private_classes: 15
  public_classes: 25
  surrogate: 20
data:
  name: cifar100
  size: [224, 224]
  holdout: 0
  copies: drop
model:
  encoder: vit_base_patch16_224.augreg_in21k
method:
  name: fedta
  prompt_epochs: 30
  anchor_epochs: 30
train:
  epochs: 5
  lr: 0.001
  weight_decay: 0
  batch_size: 16
