"""Which runs can have the same clients, and for how long."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from fedtap.federation.plan import Plan
from fedtap.members import learning_rate
from fedtap.methods.base import Method
from fedtap.problems.base import Problem
from fedtap.provenance import digest

TIMELINE = "/timeline"
"""Stands for `Federation.is_due` among the keys that a method has read."""


def family(plan: Plan) -> str:
    """The same for runs that differ at most in their method's keys, their timelines and drift.

    With stages, the timeline decides which classes a client has, and so it counts.
    """
    config = plan.config
    later = {"drift"} if "stages" in config else {"drift", "presence", "dropout"}

    def without_later(level: dict[str, Any]) -> dict[str, Any]:
        own = {at: without_later(client) for at, client in level.get("clients", {}).items()}
        kept = {key: value for key, value in level.items() if key not in later}
        return kept | {"clients": {at: c for at, c in own.items() if any(c.values())}}

    tasks = {name: without_later(task) for name, task in config["tasks"].items()}
    settings = without_later(config) | {"tasks": tasks, "method": config["method"]["name"]}
    inputs = plan.code, plan.data_fingerprint, plan.weights_fingerprint, plan.device
    return digest(settings, inputs, plan.run_id if plan.pooled else "")


def outlook(problem: Problem, round: int, keys_read: Collection[str]) -> list[Any]:
    """All that can set a round apart for the clients of one family, beside their jobs."""
    scenario, seen = problem.scenario, []
    for member in problem.schedule.participants(round):
        shifts = member.drift.classes, member.drift.appearance
        levels = [shift.level(round, scenario.rounds) if shift else 0 for shift in shifts]
        rate = learning_rate(scenario.train, round, scenario.rounds, member)
        seen.append([member.id, rate, member.drift.resample, levels])
    options = scenario.method.model_dump(mode="json")
    timeline = [member.ranges for member in problem.members] if TIMELINE in keys_read else []
    return [seen, timeline, {key: options.get(key) for key in sorted(keys_read)}]


def watched_method(problem: Problem, read: set[str]) -> Method:
    """The method for the clients. It adds each of its keys to `read` when it uses it."""
    options, federation = problem.scenario.method, problem.federation()
    base: Any = type(options)
    keys = set(base.model_fields)

    def get(self: Any, name: str) -> Any:
        read.update(keys if name == "__dict__" else keys & {name})
        return base.__getattribute__(self, name)

    def is_due(client: int, round: int) -> bool:
        read.add(TIMELINE)
        return federation.is_due(client, round)

    watching: Any = type(base.__name__, (base,), {"__getattribute__": get, "__module__": __name__})
    twin = watching.model_construct(options.model_fields_set, **dict(options))
    object.__setattr__(twin, "__pydantic_private__", options.__pydantic_private__)
    read.clear()
    read.update(keys if options.__pydantic_private__ else ())  # those may derive from any key
    return problem.scenario.method_class(twin, replace(federation, is_due=is_due))
