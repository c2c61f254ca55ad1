"""A single run on a detached server: starting, following, listing and stopping it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from time import sleep

import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError, RayError

from fedtap.cluster import server
from fedtap.cluster.nodes import on_node
from fedtap.cluster.placement import Placement
from fedtap.cluster.server import Job
from fedtap.cluster.start import NAMESPACE
from fedtap.cluster.workers import Handle
from fedtap.errors import InputError, RunError, suggest
from fedtap.federation.progress import Progress
from fedtap.provenance import digest

TRIAL_PREFIX = "trial."
"""Starts the names of a sweep's servers. No single run's name has a dot."""


def name_of(job: Job) -> str:
    label = re.sub(r"[^\w-]+", "-", job.plan.config["name"], flags=re.ASCII).strip("-") or "run"
    return f"{label}-{digest(job.plan.run_id, job.store.location, length=8)}"


def submit(job: Job, placement: Placement) -> Handle:
    """Start the run, or find it if it is running. Ray restarts a server that dies."""
    here = ray.get_runtime_context().get_node_id()  # the one node known to see the output
    return server.start(
        name_of(job),
        placement,
        job,
        get_if_exists=True,
        max_restarts=server.RESTARTS,
        scheduling_strategy=on_node(here) if job.store.is_local else "DEFAULT",
    )


def follow(actor: Handle) -> Iterator[Progress]:
    """Until the run ends, and then free what it holds. Leaving early leaves it running."""
    seen = 0
    while True:
        try:
            events = ray.get(actor.watch.remote(seen, timeout=1))
        except ActorUnavailableError:
            seen = 0  # a restarted server counts anew
            sleep(0.2)
            continue
        except ActorDiedError:
            return  # the results tell whether it had finished
        seen += len(events)
        yield from (event for event in events if not event.finished)
        if events and events[-1].finished:
            ray.kill(actor)
            if events[-1].error:
                raise RunError(events[-1].error)
            return


def find(name: str) -> Handle:
    if name not in (names := _names()):
        raise InputError(
            f"{name}: no such run. {suggest(name, names) if names else 'None is running.'}"
        )
    return ray.get_actor(name, NAMESPACE)


def running() -> Iterator[tuple[str, Job, Progress]]:
    for name in _names():
        with suppress(ValueError, RayError):  # it has just ended, or not yet begun
            actor: Handle = ray.get_actor(name, NAMESPACE)
            job, progress = ray.get(actor.job.remote(), timeout=30)
            yield name, job, progress


def job_of(actor: Handle) -> Job:
    return ray.get(actor.job.remote())[0]


def stop(actor: Handle, now: bool) -> None:
    if now:
        ray.kill(actor)
    else:
        actor.stop.remote("stopped by `fedtap stop`")


def _names() -> list[str]:
    actors = ray.util.list_named_actors(all_namespaces=True)
    return sorted(actor["name"] for actor in actors if actor["namespace"] == NAMESPACE)
