"""A Tune trial: one run, on a server that stays warm for the next."""

from secrets import token_hex
from typing import Any

import ray
from ray import tune
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from fedtap.cluster import server
from fedtap.cluster.detached import TRIAL_PREFIX
from fedtap.cluster.server import Job, Server
from fedtap.results.tables import has_failed

REPORT_SECONDS = 2


class Trial(tune.Trainable):
    """The server and its clients live in the trial's placement group, and die with it."""

    _parted: int

    def setup(self, config: dict[str, Any]) -> None:
        name, placement = f"{TRIAL_PREFIX}{self.trial_id}.{token_hex(2)}", config["placement"]
        self._inline = placement.inline
        self._hosts_clients = placement.inline or placement.in_server
        if self._inline:
            self._server: Any = Server(name, None)
        else:
            group: Any = ray.util.get_current_placement_group()
            inside = PlacementGroupSchedulingStrategy(group, 0)
            self._server = server.start(name, placement, scheduling_strategy=inside)
        self._paused = self._spoiled = False
        self._submit(config["job"])

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._end_if_paused()
        # A failure can spoil a process for good. Refusing here would make Tune forget the trial,
        # so `step` refuses instead, and the run is put back for another process.
        job = self._job
        self._spoiled = self._hosts_clients and has_failed(job.store, job.plan.run_id)
        if not self._spoiled:
            self._submit(config["job"])
        return True

    def step(self) -> dict[str, Any]:
        if self._spoiled:
            if self.iteration:
                raise RuntimeError("a run has failed in this process")
            return {"share": 0, "note": "", "refused": True}  # so that it counts as no loss
        if self._paused:
            self._ask("resume")
        progress, self._paused = self._ask("settle", REPORT_SECONDS, self._parted)
        self._parted = len(progress.parted)
        result = {
            "done": progress.finished,
            "finished": progress.finished,
            "share": progress.round / progress.rounds,
            "trouble": progress.error,
            "note": progress.note,
            "parted": list(progress.parted.items()),
            "followed": progress.followed,
        }
        if self._paused:
            result["rung"] = self._job.pauses.index(progress.round) + 1
            result["holdout_score"] = progress.holdout_score
        return result

    def cleanup(self) -> None:
        self._end_if_paused()
        if not self._inline:
            ray.kill(self._server)

    def _submit(self, job: Job) -> None:
        self._job, self._parted = job, 0
        self._ask("submit", job)

    def _end_if_paused(self) -> None:
        """Tune tells a trial that ASHA has stopped it only by not stepping it again."""
        if self._paused:
            self._ask("stop", "stopped by ASHA: other points were ahead", False)
            self._ask("settle", None)
            self._paused = False

    def _ask(self, method: str, *arguments: Any) -> Any:
        bound = getattr(self._server, method)
        return bound(*arguments) if self._inline else ray.get(bound.remote(*arguments))
