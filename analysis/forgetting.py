"""The score that each task lost while it was away. Try it on `fedtap sweep baselines`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
print(analysis.to_markdown(analysis.layout(analysis.forgetting(results))))
