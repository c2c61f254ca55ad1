"""Prints a workload's medians, and each peer's ratios to fedtap."""

from statistics import median

from benchmarks.peers.records import Record
from benchmarks.peers.workloads import Workload

Repeats = dict[int, Record]
MORE_IS_BETTER = ("trials/hour",)


def table(workload: Workload, taken: dict[str, Repeats]) -> str:
    """In Markdown. A ratio is the median over the repeats of ratios within a repeat."""
    figures = next(record["figures"] for repeats in taken.values() for record in repeats.values())
    rows = [["", *taken], ["---"] * (len(taken) + 1)]
    for figure in figures:
        rows.append([figure, *(_cell(figure, name, taken) for name in taken)])
    rows.append(["repeats", *(str(len(repeats)) for repeats in taken.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([f"\n{workload.name}: {workload.about}\n", *lines])


def _cell(figure: str, name: str, taken: dict[str, Repeats]) -> str:
    theirs, ours = (
        {repeat: record["figures"][figure] for repeat, record in taken.get(side, {}).items()}
        for side in (name, "fedtap")
    )
    text, paired = f"{median(theirs.values()):.2f}", theirs.keys() & ours.keys()
    if name == "fedtap" or not paired:
        return text
    power = -1 if figure in MORE_IS_BETTER else 1
    return f"{text} ({median((theirs[r] / ours[r]) ** power for r in paired):.2f}×)"
