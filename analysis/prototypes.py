"""Figures 3 and 4: tasks and prototypes, and who selects which. Try it on `fedtap run quick`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
analysis.figures.embedding(results).savefig("embedding.pdf")
analysis.figures.selection(results).savefig("selection.pdf")
