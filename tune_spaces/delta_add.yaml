# The similarity below which a prototype is added
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.delta_add: [0, 0.1, 0.3, 0.5, 0.7, 0.9]
