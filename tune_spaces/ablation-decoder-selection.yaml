# A subset of prototypes for a decoder, or all (Table 12)
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.decoder_selection: [selective, full]
