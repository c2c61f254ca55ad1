"""Checks scenarios against their data and weights, before Ray starts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache as cache_calls
from pathlib import Path

import torch

from fedtap.config.idle import idle_keys
from fedtap.config.scenario import Scenario
from fedtap.data import SOURCES, cache
from fedtap.data.dataset import Dataset
from fedtap.errors import RunError
from fedtap.federation import fitness
from fedtap.federation.plan import CORE, Device, Footprint, Plan, parts
from fedtap.problems.base import Problem
from fedtap.problems.profile import Profile
from fedtap.provenance import code_fingerprint, files, subjects
from fedtap.provenance.code import describe
from fedtap.provenance.ingredients import Ingredients, subject
from fedtap.provenance.settings import name_keys


def problem_of(scenario: Scenario, class_names: Sequence[str] = ()) -> Problem:
    """Without its data. A classifier that is not given its classes lists them from the files."""
    problem = scenario.problem_class
    return (
        problem(scenario, class_names)
        if scenario.problem_kind == "classification"
        else problem(scenario)
    )


class Planner:
    """Remembers data sets and encoders, so that planning many trials reads each once."""

    def __init__(self, caching: Callable[[int, int], None] | None = None) -> None:
        self._caching = caching
        self._datasets: dict[str, Dataset] = {}
        self._fields: dict[Dataset, Ingredients] = {}
        self._profiles: dict[str, Profile] = {}
        self._class_names: dict[str, Sequence[str]] = {}
        self._content, self._describe = cache_calls(files.content), cache_calls(describe)
        self._fingerprint = cache_calls(code_fingerprint)

    def plan(self, scenario: Scenario) -> Plan:
        problem = self.problem(scenario)
        problem.check()
        data = problem.dataset
        plan = self.outline(problem, self.try_out(problem, data.test.sizes.max(0).tolist()))
        if data not in self._fields:
            self._fields[data] = subjects.of_data(scenario.source, data)
        return replace(
            plan,
            data_fingerprint=data.fingerprint,
            cache_key=data.key,
            class_names=problem.class_names,
            ingredients=plan.ingredients | self._fields[data],
        )

    def problem(self, scenario: Scenario) -> Problem:
        name, data = scenario.data.name, repr(scenario.data)
        problem = problem_of(scenario, self._class_names.get(data, ()))
        self._class_names[data] = problem.class_names
        key = repr(
            (scenario.data, problem.fields, self._fingerprint(CORE, ((name, SOURCES[name]),)))
        )
        if key not in self._datasets:
            self._datasets[key] = cache.prepare(scenario.source, problem.fields, self._caching)
        problem.dataset = self._datasets[key]
        return problem

    def try_out(self, problem: Problem, largest: Sequence[int] = (0, 0)) -> Profile:
        """Raises an `InputError` if the method or the network cannot work."""
        (method := problem.method()).check()
        problem.schedule.check()
        fitness.check_server_optimiser(method)
        fitness.check_several_tasks(problem, method)
        key = repr((problem.profile_key, largest, [t.outputs for t in problem.tasks.values()]))
        if key not in self._profiles:
            self._profiles[key] = problem.profile(largest)
        return self._profiles[key]

    def outline(self, problem: Problem, model: Profile) -> Plan:
        """A plan but for its data."""
        scenario, method = problem.scenario, problem.method()
        config = scenario.model_dump(mode="json")
        for name, values in config["tasks"].items():
            options = problem.tasks[name].options.model_dump(mode="json")
            values |= {"label": scenario.label_of(name), "weight": options.pop("weight")}
            values["options"] = options
        used = parts(scenario)
        for (group, key), (name, cls) in zip(name_keys(config), used, strict=False):
            if group[key] and name.endswith(".py"):
                group[key] = f"{name}:{cls.__name__}"
        of_tasks = [task.options for task in problem.tasks.values()]
        paths = files.named_paths([scenario.method, scenario.model.options, of_tasks])
        named, downloads = {path: self._content(path) for path in paths}, method.downloads()
        code = self._describe(CORE, tuple(used))
        inputs: dict[Path | str, str] = dict([*(code.opened | named).items(), *downloads.items()])
        ingredients = (
            code.ingredients
            | {subject("code", path): content for path, content in named.items()}
            | subjects.of_downloads(method, downloads)
            | subjects.of_weights(config, model.fingerprint)
        )
        return Plan(
            config=config,
            code=code.including(inputs),
            data_fingerprint="",
            weights_fingerprint=model.fingerprint,
            cache_key="",
            import_roots=code.roots,
            footprint=Footprint(
                model.weights * len(method.tracks),
                model.activations * scenario.train.batch_size + model.backbone,
            ),
            pooled=method.pooled,
            inputs=inputs,
            ingredients=ingredients,
            idle=tuple(idle_keys(scenario)),
            resets_optimizer=method.resets_optimizer,
        )


def open_plan(plan: Plan) -> Problem:
    """The plan's problem in this process, with the data that was planned."""
    problem = problem_of(plan.scenario(), plan.class_names)
    problem.dataset = cache.reopen(problem.scenario.source, problem.fields, plan.cache_key)
    if problem.dataset.fingerprint != plan.data_fingerprint:
        raise RunError("a node has other data than the command that planned this run; copy it anew")
    return problem


def local_device() -> Device:
    if not torch.cuda.is_available():
        return Device()
    cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    ampere_or_newer = all(card.major >= 8 for card in cards)
    return Device("cuda", ampere_or_newer, min(card.total_memory for card in cards))
