# ImageNet-R in class folders, with 40 private classes per client and no public ones
extends: cifar100
stages:
  private_classes: 40
  public_classes: 0
  surrogate: 5
data:
  name: class-folders
  max_side: 512
