"""`fedtap status`, `attach` and `stop`: runs on a cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from fedtap.cluster import detached, start
from fedtap.commands.display import Display
from fedtap.commands.run import conclude, watch
from fedtap.commands.summary import table
from fedtap.errors import InputError
from fedtap.provenance import short_name


def status(address: str | None, display: Display) -> None:
    runs = table("name", "scenario", "method", "round", "output", "")
    with _cluster(address):
        for name, job, progress in detached.running():
            config, round = job.plan.config, f"{progress.round}/{progress.rounds}"
            state = "ended" if progress.finished else progress.note
            method = short_name(config["method"]["name"])
            runs.add_row(name, config["name"], method, round, job.store.location, state)
    display.show(runs if runs.rows else "No run is in progress.")


def attach(name: str, address: str | None, display: Display) -> None:
    with _cluster(address):
        server = detached.find(_single(name))
        job = detached.job_of(server)
        watch(detached.follow(server), display)
    conclude(job.plan, job.store, display)


def stop(name: str, now: bool, address: str | None, display: Display) -> None:
    with _cluster(address):
        server = detached.find(_single(name))
        detached.stop(server, now)
        if not now:
            display.note(
                "Waiting for the round in progress, and a checkpoint; --now does not wait."
            )
        for _ in detached.follow(server):
            pass
    display.show(f"{name} has stopped. The command that started it resumes it.")


def _single(name: str) -> str:
    if name.startswith(detached.TRIAL_PREFIX):
        raise InputError(f"{name} belongs to a sweep. End that with Ctrl-C or `ray job stop`.")
    return name


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    address = address or os.environ.get("RAY_ADDRESS")
    if start.is_private(address):
        raise InputError("name the cluster with --address HOST:PORT or RAY_ADDRESS")
    with start.connect(address):
        yield
