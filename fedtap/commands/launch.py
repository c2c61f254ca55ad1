"""What a run and a sweep both do before training: open the output, and get hardware."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter

from fedtap.cluster import output, start, survey
from fedtap.cluster.placement import Hardware
from fedtap.commands.display import Display
from fedtap.errors import InputError
from fedtap.federation.checkpoint import checkpoint_folder
from fedtap.federation.plan import Plan
from fedtap.federation.record import run_row
from fedtap.models.initial import forget_initial_encoder
from fedtap.provenance.settings import Earlier
from fedtap.results.load import read_runs
from fedtap.results.store import Store
from fedtap.results.tables import Row, create_tables

Location = str | os.PathLike[str]
OLD_ID_LENGTH = 16
"""Of a `settings_id` from before results format 2, whose settings may be written otherwise."""
CAUSES = {
    "code_fingerprint": "the training code or a plug-in has changed",
    "data_fingerprint": "the data has changed",
    "weights_fingerprint": "the pretrained weights have changed",
    "device": "the device has changed",
}


def open_output(out: Location | None, name: str) -> tuple[Store, list[Row]]:
    """The store, and the rows that its `runs` table already has."""
    store = Store(out or f"results/{re.sub(r'[/:]|^[.]', '_', name)}")
    output.check_lasting(store)
    create_tables(store)
    return store, read_runs(store).to_pylist()


@contextmanager
def hardware(
    address: str | None, plans: Sequence[Plan], display: Display, here: bool = False
) -> Iterator[Hardware]:
    """Joins a cluster to look at it. A private Ray starts only in `ray_for`, once there is work."""
    if here or start.is_private(address):
        yield survey.this_machine(plans[0])
    else:
        with start.connect(address):
            yield survey.the_cluster(plans, display.note)


@contextmanager
def ray_for(found: Hardware, address: str | None, ray_train: bool) -> Iterator[None]:
    node = found.nodes[0]
    forget_initial_encoder()  # this process only watches from here on
    with start.connect(address, ray_train, num_cpus=int(node.cpus), num_gpus=node.gpus):
        yield


def explain_fresh_start(
    plans: Sequence[Plan], stored: list[Row], store: Store, display: Display
) -> None:
    """Say why runs whose settings were run before are run again, unless that is a mistake."""
    earlier, known = Earlier(stored), {row["run_id"] for row in stored}
    checkpoints = dict(name.partition("-")[::2] for name in store.names("checkpoints"))
    latest = [id for id, run in checkpoints.items() if run not in known]
    latest += [row["settings_id"] for row in sorted(stored, key=itemgetter("finished"))[-1:]]
    causes = set()
    for plan in plans if stored or checkpoints else ():
        if plan.run_id in known:
            continue
        if rows := earlier(plan.config):
            _refuse_lost_gpus(plan, rows, store)
            now = run_row(plan, "")
            causes |= {cause for key, cause in CAUSES.items() if rows[-1][key] != now[key]}
        elif plan.unnamed_ids() & checkpoints.keys():
            if not store.names(checkpoint_folder(plan)):
                causes.add("the code, the data or the device has changed since the last checkpoint")
        elif OLD_ID_LENGTH in map(len, latest):
            causes.add("an earlier fedtap made the runs in this folder")
    if causes:
        display.note(f"Starting afresh: {' and '.join(sorted(causes))}. The old results stay.")


def _refuse_lost_gpus(plan: Plan, earlier: list[Row], store: Store) -> None:
    by_default = plan.device == "cpu" and plan.execution.gpus_per_client is None
    if by_default and any(row["device"] == "cuda" for row in earlier):
        raise InputError(
            f"{store.location} has these settings run on GPUs, and now there is none. Bring them "
            "back, or pass execution.gpus_per_client=0 to run everything anew on the CPU."
        )
