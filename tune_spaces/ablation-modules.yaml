# TPL and APA on and off (Table 3)
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  method.tpl: [true, false]
  method.apa: [true, false]
