# How updates are normalised (Table 10)
scenario: quick
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.normalisation: [l2, l1, min-max, none]
