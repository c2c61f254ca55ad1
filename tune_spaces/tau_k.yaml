# The attention that a decoder's prototypes must reach
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.tau_k: [0.3, 0.5, 0.7, 0.9, 0.95, 0.99]
