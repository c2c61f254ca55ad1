# Addition and pruning (Table 6)
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.addition: [true, false]
  method.pruning: [true, false]
