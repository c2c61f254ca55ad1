# How updates are normalised (Table 10). Only the printed method has this part
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap-literal, fedavg-encoder]
  method.normalisation: [l2, l1, min-max, none]
