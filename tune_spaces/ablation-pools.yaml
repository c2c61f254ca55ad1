# One shared pool, or one each for encoder and decoder (Table 4)
scenario: quick
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.pools: [shared, separate]
