# All prototypes for the encoder, or a subset (Table 11). Only the printed method has this part
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap-literal, fedavg-encoder]
  method.encoder_selection: [full, selective]
