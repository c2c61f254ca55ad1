# CIFAR-100 with 3 clients and 10 stages of 5 classes (Table 3 of FedTA's supplement)
extends: cifar100
rounds: 50
clients_per_task: 3
stages:
  count: 10
  private_classes: 25
