"""Table 18: cost per round, also relative to FedAvg. Try it on `fedtap sweep baselines`."""

import sys

import fedtap
from fedtap import analysis

results = fedtap.load_results(sys.argv[1])
cost = analysis.cost(results)
print(analysis.to_markdown(analysis.layout(cost)))

means = cost.pivot(index="variant", columns="column", values="mean")
if "fedavg" in means.index:
    print(analysis.to_markdown(means / means.loc["fedavg"]))
