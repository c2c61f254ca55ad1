"""Figure 5: does each key matter? Try it on `fedtap sweep sensitivity`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
print(analysis.to_markdown(analysis.sensitivity(results)))
analysis.figures.response(results).savefig("response.pdf")
analysis.figures.importance(results).savefig("importance.pdf")
