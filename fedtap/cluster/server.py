"""The server: plays one run at a time in a thread, so that it can answer while it works."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Condition, Thread
from time import sleep
from typing import TYPE_CHECKING, Any

import ray

from fedtap.cluster.nodes import Lookout
from fedtap.cluster.placement import Placement
from fedtap.cluster.start import KEEP_FREED_MEMORY, NAMESPACE
from fedtap.cluster.workers import Handle, Workers
from fedtap.errors import ClientsLost
from fedtap.federation.plan import Plan
from fedtap.federation.progress import Progress, Stop
from fedtap.federation.record import run_row
from fedtap.garbage import collect_rarely
from fedtap.results.store import Store
from fedtap.results.tables import check_tables, has_failed, write_run

if TYPE_CHECKING:
    from fedtap.cluster.train import TrainWorkers

RESTARTS = 3
LINGER_SECONDS = 3


@dataclass(frozen=True, repr=False)
class Job:
    plan: Plan
    store: Store
    pauses: tuple[int, ...] = ()
    """After these rounds, the run waits for `resume` or `stop`."""
    followers: tuple[Plan, ...] = ()
    """Runs that may be able to use this one's clients."""


@dataclass
class Losses:
    """Counts how often a run's processes have died since it last got further than before."""

    furthest: float = 0
    count: int = 0

    def may_retry(self, progress: float) -> bool:
        self.count = 1 if progress > self.furthest else self.count + 1
        self.furthest = max(self.furthest, progress)
        return self.count <= RESTARTS


class Server:
    def __init__(self, name: str, placement: Placement | None, job: Job | None = None) -> None:
        """Without a placement, clients live in this process.

        With a job, the server exists for that job alone, and ends itself afterwards.
        """
        collect_rarely()
        self._name = name
        self._workers = (
            _workers(name, placement, job) if placement and not placement.in_server else None
        )
        self._changed = Condition()
        self._one_off = job is not None
        if job:
            self.submit(job)

    def submit(self, job: Job) -> None:
        self._job, self._paused = job, False
        self._events: list[Progress] = []
        self._stop: Stop | None = None
        Thread(target=self._work, daemon=True).start()

    def job(self) -> tuple[Job, Progress]:
        return self._job, self._latest

    def watch(self, seen: int, timeout: float) -> list[Progress]:
        """What has happened after the first `seen` events; empty if nothing does in time."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._events) > seen, timeout)
            return self._events[seen:]

    def settle(self, timeout: float | None, parted: float = math.inf) -> tuple[Progress, bool]:
        """Wait for a pause, the end, or more than so many followers to have `parted`.

        Returns the latest progress, and whether it is paused.
        """

        def has_news() -> bool:
            return self._paused or self._latest.finished or len(self._latest.parted) > parted

        with self._changed:
            self._changed.wait_for(has_news, timeout)
            return self._latest, self._paused

    def resume(self) -> None:
        with self._changed:
            self._paused = False
            self._changed.notify_all()

    def stop(self, reason: str, resumable: bool = True) -> None:
        """Ask the run to end after the round in progress."""
        self._stop = Stop(reason, resumable)
        self.resume()

    @property
    def _latest(self) -> Progress:
        return self._events[-1] if self._events else Progress(0, self._job.plan.config["rounds"])

    def _work(self) -> None:
        error, playing = "", self._play()
        try:
            for progress in playing:
                is_rung = progress.round in self._job.pauses and progress.holdout_score is not None
                self._publish(progress, pause=is_rung and not progress.note)
                if self._stop:
                    with suppress(Stop, StopIteration):
                        playing.throw(self._stop)
        except BaseException as exception:  # whoever watches must hear that this thread has ended
            error = str(exception) or repr(exception)
        if self._one_off and self._workers:
            self._workers.kill()
        self._publish(replace(self._latest, finished=True, error=error, note=""))
        if self._one_off:
            sleep(LINGER_SECONDS)  # for whoever watches to hear of it
            ray.kill(ray.get_runtime_context().current_actor)

    def _publish(self, progress: Progress, pause: bool = False) -> None:
        with self._changed:
            if not (progress.note and progress == self._latest):
                self._events.append(progress)
            self._paused = pause and not self._stop
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._paused)

    def _play(self) -> Generator[Progress, None, None]:
        plan, store = self._job.plan, self._job.store
        losses, followers = Losses(), None
        check_tables(store)
        while True:
            yield from self._await_workers()
            workers = self._workers
            # Imported only now, so that the client actors load torch at the same time.
            from fedtap.federation.followers import Followers
            from fedtap.federation.run import local_executor, play

            followers = followers or Followers(store, self._job.followers)
            try:
                executor = workers.executor if workers else local_executor
                yield from play(plan, store, executor, followers)
                if workers and has_failed(store, plan.run_id):
                    workers.kill()  # a failure, such as CUDA's, can spoil a process for good
                return
            except ClientsLost as error:
                assert workers
                workers.kill()
                if not losses.may_retry(self._latest.round):
                    where = f"{losses.count} times after round {losses.furthest}"
                    reason = f"client actors died {where}: {error}"
                    return write_run(store, run_row(plan, "failed", error=reason), {})
                yield replace(self._latest, note="a client actor was lost; restarting the clients")

    def _await_workers(self) -> Iterator[Progress]:
        """A trial's shape is its sweep's to change."""
        lookout = Lookout()
        while self._workers and not self._workers.ready(timeout=2):
            if self._one_off and (smaller := lookout.smaller(self._workers.placement)):
                self._workers.release()
                self._workers = _workers(self._name, smaller, self._job)
            yield replace(self._latest, note=f"waiting for {self._workers.placement}")


def _workers(name: str, placement: Placement, job: Job | None) -> "Workers | TrainWorkers":
    """Ray Train cannot run inside a trial's placement group: there, one client actor does it."""
    if job and job.plan.pooled:
        from fedtap.cluster.train import TrainWorkers

        return TrainWorkers(job.plan, placement)
    return Workers(name, placement)


def start(name: str, placement: Placement, job: Job | None = None, **options: Any) -> Handle:
    """The server as a detached, named actor. It asks for no CPU: it works while clients wait."""
    return (
        ray.remote(Server)
        .options(
            name=name,
            namespace=NAMESPACE,
            lifetime="detached",
            num_cpus=0,
            max_concurrency=16,
            runtime_env={"env_vars": KEEP_FREED_MEMORY},  # its client actors inherit this
            **options,
        )
        .remote(name, placement, job)
    )
