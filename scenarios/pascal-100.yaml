# The main scenario over 100 rounds (Table 8b)
extends: pascal-main
rounds: 100
