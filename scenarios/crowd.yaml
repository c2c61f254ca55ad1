# quick with many small clients, which do the same training in all
extends: quick
clients_per_task: 8
train:
  samples_per_round: 8
