# Clients per task (Table 15), beside encoder averaging
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.name: [fedtap, fedavg-encoder]
  clients_per_task: [2, 3, 5, 8, 10]
