"""Run fedtap beside Flower, pfl and a plain PyTorch loop on the same work, and compare them."""

import argparse
import sys
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from benchmarks.peers.contenders import CORES, Contender, Fedtap, Peer
from benchmarks.peers.environment import ROOT, install_peers, private_variables
from benchmarks.peers.outcome import drift
from benchmarks.peers.records import Records
from benchmarks.peers.summary import Repeats, table
from benchmarks.peers.workloads import ON_REAL_DATA, RATES, SWIN_T, WORKLOADS, Workload, startup

CONTENDERS = ("fedtap", "flower", "pfl", "loop")
UNCACHED = "uncached"
"""The loop, with a frozen backbone that it runs each time."""
ROUNDS = {
    "sweep": (20, 3),
    "run": (20, 3),
    "exchange": (8, 3),
    "clients": (2, 2),
    "grid": (20, 3),
    "devices": (20, 3),
}
"""Each workload's default, and the least that it can be timed with."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.peers",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add, out = parser.add_argument, ROOT / f"results/bench/{datetime.now():%Y%m%d-%H%M%S}"
    add(
        "--workloads",
        nargs="+",
        choices=WORKLOADS | ON_REAL_DATA,
        default=list(WORKLOADS),
        help="what to run",
    )
    add(
        "--contenders",
        nargs="+",
        choices=(*CONTENDERS, UNCACHED),
        default=CONTENDERS,
        help="who runs it",
    )
    add("--repeats", type=int, default=1, help="of each measurement")
    add("--out", type=Path, default=out, help="measurements that it already has are kept")
    add("--peers", type=Path, default=ROOT / "results/bench/peers", help="the peers' environment")
    add("--install-only", action="store_true", help="make that environment, and stop")
    add("--no-warm-up", action="store_true", help="skip each contender's unrecorded first run")
    add("--flower-alone", action="store_true", help="sweep in one simulation, not one per core")
    add("--sweep-seeds", type=int, default=4, help=f"each with {len(RATES)} learning rates")
    add("--exchange-encoder", default=SWIN_T, help="`small`, or a name from timm")
    add("--clients", nargs="+", type=int, default=[50, 500], help="federation sizes")
    add("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist", help="for devices")
    add("--nyud", type=Path, default="NYUDv2", help="for frozen")
    for name, (rounds, least) in ROUNDS.items():
        add(f"--{name}-rounds", type=int, default=rounds, help=f"{least} or more")
    options = parser.parse_args()
    for name, (_, least) in ROUNDS.items():
        if getattr(options, f"{name}_rounds") < least:
            parser.error(f"--{name}-rounds must be {least} or more")
    return options


def make_contender(name: str, options: argparse.Namespace) -> Contender:
    if name == "fedtap":
        return Fedtap()
    python = install_peers(options.peers.absolute())
    return Peer(name, python, process_per_core=not (name == "flower" and options.flower_alone))


def compare(
    workload: Workload, contenders: dict[str, Contender], repeats: int, records: Records
) -> list[str]:
    """Measure, with the contenders taking turns, print the table, and return what went wrong."""
    taken: dict[str, Repeats] = defaultdict(dict)
    problems = []
    records.cache_data(workload)
    for repeat in range(1, repeats + 1):
        for name in contenders if repeat % 2 else reversed(contenders):
            print(f"{workload.name}, repeat {repeat}: {name}", file=sys.stderr)
            try:
                record = records.take(workload, name, contenders[name], repeat)
            except RuntimeError as error:
                problems.append(f"{workload.name}, {name}: {error}")
            else:
                taken[name][repeat] = record
    if taken:
        print(table(workload, taken), end="\n\n", flush=True)
    return problems + check_same_work(workload, taken)


def check_same_work(workload: Workload, taken: dict[str, Repeats]) -> list[str]:
    ours, problems = taken.get("fedtap", {}), []
    for name in [] if workload.search else sorted(taken.keys() - {"fedtap"}):
        for repeat in sorted(taken[name].keys() & ours.keys()):
            own = {
                trial: ours[repeat]["outcome"][trial] for trial in workload.trials_of(name, CORES)
            }
            try:
                gap = drift(own, taken[name][repeat]["outcome"])
            except ValueError as error:
                problems.append(f"{workload.name}, {name}: not the same work as fedtap's: {error}")
            else:
                print(
                    f"{name} differs from fedtap by {gap.early_loss:.3%} in early losses, "
                    f"{gap.loss:.3%} in all losses and {gap.score:.2f} points in scores.",
                    flush=True,
                )
    return problems


def main() -> None:
    options = parse_options()
    contenders = {name: make_contender(name, options) for name in options.contenders}
    if options.install_only:
        return
    out, problems = options.out.resolve(), []
    out.mkdir(parents=True, exist_ok=True)
    print(f"On {CORES} cores; --out {out} resumes. A ratio above 1 is in fedtap's favour.")
    with private_variables(out.parent / "cache") as variables:
        records = Records(out, variables)
        for contender in [] if options.no_warm_up else contenders.values():
            records.warm_up(*startup(options), contender)
        for name in options.workloads:
            for workload in (WORKLOADS | ON_REAL_DATA)[name](options):
                problems += compare(workload, contenders, options.repeats, records)
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
