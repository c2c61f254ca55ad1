# FLOPs, seconds and bytes per round (Table 18)
scenario: quick
set: {data.holdout: 0.1, eval.flops: true}
space:
  method.name: [fedavg, fedhca2, fedtap]
