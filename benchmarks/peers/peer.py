"""One process of a peer: runs its trials, and writes their losses and scores."""

import argparse
import json
from importlib import import_module
from pathlib import Path

from benchmarks.peers.client import Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer")
    parser.add_argument("cores", type=int)
    parser.add_argument("scenario", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("trials", nargs="+")
    args = parser.parse_args()
    run = import_module(f"benchmarks.peers.with_{args.peer}").run
    outcome = run([Trial(args.scenario, name) for name in args.trials], args.cores)
    args.out.write_text(json.dumps(outcome))


if __name__ == "__main__":
    main()
