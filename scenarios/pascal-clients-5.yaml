# The main scenario with 5 clients per task (Table 15); pascal-main has 2
extends: pascal-main
clients_per_task: 5
