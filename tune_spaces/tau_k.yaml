# The attention that a decoder's prototypes must reach
scenario: quick
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.tau_k: [0.3, 0.5, 0.7, 0.9]
