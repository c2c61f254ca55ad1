# One shared pool, or one each for encoder and decoder (Table 4). Only the printed method has this part
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap-literal, fedavg-encoder]
  method.pools: [shared, separate]
