"""Tables 15 and 16: methods by client count or scenario. Try `fedtap sweep clients_per_task`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
print(analysis.to_markdown(analysis.layout(analysis.by_condition(results))))
