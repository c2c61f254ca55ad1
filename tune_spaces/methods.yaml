# The ten methods of Table 2, with fedavg-encoder and the centralised reference
scenario: quick
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name:
    [fedtap, local, fedavg, fedavg-encoder, fedprox, ditto, mocha, matfl, fedhca2, lander, fedta,
     central]
