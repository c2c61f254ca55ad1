"""Figure 2: scores and prototypes per round. Try it on `fedtap sweep baselines`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
analysis.figures.curves(results).savefig("curves.pdf")
