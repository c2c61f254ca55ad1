# The initial number of prototypes
scenario: crowd
search: grid
seeds: [0, 1, 2]
set: {data.holdout: 0.1}
space:
  method.M: [1, 2, 3, 5, 10, 20, 30]
