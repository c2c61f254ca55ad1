# A decoder's own update averaged in, or left out (Table 14)
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.integration: [average, prototype-only]
