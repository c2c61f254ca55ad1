# FedTA's numbers of input enhancements and of tail anchors. It needs data.root
scenario: cifar100-small
search: grid
seeds: [42, 1999, 2024]
set: {data.holdout: 0.1}
space:
  method.prompts: [5, 10, 20]
  method.anchors: [100, 200, 500, 1000]
