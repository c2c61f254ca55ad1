# A part of CIFAR-100 in class folders, with a frozen ViT-tiny, for a laptop
extends: cifar100
rounds: 6
clients_per_task: 3
stages:
  count: 3
  private_classes: 9
  public_classes: 6
  surrogate: 2
data:
  name: class-folders
  size: [128, 128]
  holdout: 0.1
  augment: {area: [1, 1], flip: false}
model:
  encoder: vit_tiny_patch16_224.augreg_in21k_ft_in1k
method:
  prompt_epochs: null
  anchor_epochs: 10
  fusion_epochs: 2
train:
  epochs: 1
  lr: 0.01
