"""Checks scenarios against their data and weights, before Ray starts."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch

from fedtap.data import SOURCES, cache
from fedtap.data.dataset import Dataset
from fedtap.errors import RunError
from fedtap.federation.cast import Cast
from fedtap.federation.plan import CORE, Device, Footprint, Plan, code, parts
from fedtap.federation.rehearsal import Rehearsal, model_key, rehearse
from fedtap.federation.scenario import Scenario
from fedtap.federation.setup import Setup, needed_fields
from fedtap.federation.stages.setup import StagedSetup
from fedtap.provenance import code_fingerprint, files
from fedtap.provenance.code import import_roots
from fedtap.provenance.settings import name_keys


class Planner:
    """Remembers data sets and encoders, so that planning many trials reads each once."""

    def __init__(self, caching: Callable[[int, int], None] | None = None) -> None:
        self._caching = caching
        self._datasets: dict[str, Dataset] = {}
        self._models: dict[str, Rehearsal] = {}
        self._content = lru_cache(None)(files.content)

    def plan(self, scenario: Scenario) -> Plan:
        setup = self.setup(scenario)
        setup.check()
        key = repr((model_key(scenario), setup.dataset.key))
        if key not in self._models:
            self._models[key] = rehearse(setup, setup.dataset.test.sizes.max(0).tolist())
        plan = outline(setup, self._models[key], self._content)
        if not scenario.stages:
            plan.config["train"]["samples_per_round"] = setup.samples_per_round
        return replace(
            plan,
            data_fingerprint=setup.dataset.fingerprint,
            cache_key=setup.dataset.key,
            class_names=setup.class_names,
        )

    def setup(self, scenario: Scenario) -> Setup:
        fields, name = needed_fields(scenario), scenario.data.name
        key = repr((scenario.data, fields, code_fingerprint(CORE, [(name, SOURCES[name])])))
        if key not in self._datasets:
            self._datasets[key] = cache.prepare(scenario.source, fields, self._caching)
        return _setup(scenario, self._datasets[key])


def outline(cast: Cast, model: Rehearsal, content: Callable[[Path], str] = files.content) -> Plan:
    """A plan but for its data."""
    scenario, method = cast.scenario, cast.method()
    config = scenario.model_dump(mode="json")
    for name, values in config["tasks"].items():
        options = cast.tasks[name].options.model_dump(mode="json")
        values.update(label=scenario.label_of(name), weight=options.pop("weight"), options=options)
    used = parts(scenario)
    for (group, key), (name, cls) in zip(name_keys(config), used, strict=True):
        if group[key] and name.endswith(".py"):
            group[key] = f"{name}:{cls.__name__}"
    paths = files.named_paths([scenario.method, *(task.options for task in cast.tasks.values())])
    inputs: dict[Path | str, str] = {path: content(path) for path in paths}
    inputs.update(method.downloads().items())
    return Plan(
        config=config,
        code=code(scenario, inputs),
        data_fingerprint="",
        weights_fingerprint=model.fingerprint,
        cache_key="",
        import_roots=import_roots(used),
        footprint=Footprint(
            model.weights * len(method.tracks),
            model.activations * scenario.train.batch_size + model.backbone,
        ),
        pooled=method.pooled,
        inputs=inputs,
    )


def open_plan(plan: Plan) -> Setup:
    """The plan's setup in this process, with the data that was planned."""
    scenario = plan.scenario()
    dataset = cache.reopen(scenario.source, needed_fields(scenario), plan.cache_key)
    if dataset.fingerprint != plan.data_fingerprint:
        raise RunError("a node has other data than the command that planned this run; copy it anew")
    return _setup(scenario, dataset)


def _setup(scenario: Scenario, dataset: Dataset) -> Setup:
    return (StagedSetup if scenario.stages else Setup)(scenario, dataset)


def local_device() -> Device:
    if not torch.cuda.is_available():
        return Device()
    cards = [torch.cuda.get_device_properties(i) for i in range(torch.cuda.device_count())]
    ampere_or_newer = all(card.major >= 8 for card in cards)
    return Device("cuda", ampere_or_newer, min(card.total_memory for card in cards))
