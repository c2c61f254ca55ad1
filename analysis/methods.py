"""Tables 2 and 17: methods by task, with Avg. and Δm. Try it on `fedtap sweep baselines`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
print(analysis.to_latex(analysis.layout(analysis.by_task(results))))
print(analysis.to_markdown(analysis.differences(results)))
