"""Tables 3–6 and 10–14: variants by state. Try it on `fedtap sweep ablation-modules`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
table = analysis.layout(analysis.by_state(results))
switches = analysis.varied(results)
print(analysis.to_markdown(table.join(switches, on="Variant")))
