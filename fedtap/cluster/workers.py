"""The client actors of one server: starting them, and ending them."""

from typing import TYPE_CHECKING, Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from fedtap.cluster.placement import Placement
from fedtap.federation.plan import Plan
from fedtap.garbage import collect_rarely

if TYPE_CHECKING:
    from fedtap.federation.executor import Executor

Handle = Any
"""Of an actor. Ray makes its methods at run time, so they cannot be typed."""


class ClientActor:
    """Holds some of a run's clients, and stays warm for the next run's."""

    def __init__(self) -> None:
        collect_rarely()
        from fedtap.cluster.remote import ActorEnd  # torch loads here, not in the actor's owner

        self._open = ActorEnd

    def reset(self, plan: Plan) -> Any:
        vars(self).pop("_end", None)
        self._end = self._open(plan)
        return self._end.sample

    def run(self, round: int, jobs: Any, lends: bool) -> Any:
        return self._end.run(round, jobs, lends)


class Workers:
    def __init__(self, name: str, placement: Placement) -> None:
        self.placement = placement
        self.actors: list[Handle] = []
        self._group = ray.util.get_current_placement_group() or _own_group(name, placement)

    def ready(self, timeout: float) -> bool:
        """Start the actors if their resources can be had within this many seconds."""
        if not self.actors and self._group.wait(timeout):
            actor = ray.remote(ClientActor)
            self.actors = [
                actor.options(
                    num_cpus=self.placement.cpus,
                    num_gpus=self.placement.gpus,
                    scheduling_strategy=PlacementGroupSchedulingStrategy(self._group, index),
                ).remote()
                for index in range(self.placement.workers)
            ]
        return bool(self.actors)

    def executor(self, plan: Plan) -> "Executor":
        from fedtap.cluster.remote import RayExecutor

        return RayExecutor(self.actors, plan)

    def kill(self) -> None:
        while self.actors:
            ray.kill(self.actors.pop())

    def release(self) -> None:
        """For good."""
        self.kill()
        ray.util.remove_placement_group(self._group)


def _own_group(name: str, placement: Placement) -> PlacementGroup:
    """All or none, so two runs cannot each hold half. It outlives a restart of its server."""
    try:
        return ray.util.get_placement_group(name)
    except ValueError:
        return ray.util.placement_group(placement.bundles, name=name)
