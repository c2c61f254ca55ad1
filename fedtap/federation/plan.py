"""A checked scenario with its identity: all that an actor needs to take part in a run."""

import math
import sys
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fedtap.config.scenario import Scenario
from fedtap.config.settings import ExecutionSettings
from fedtap.data import SOURCES
from fedtap.errors import RunError
from fedtap.provenance import digest, files
from fedtap.provenance.code import Part, describe
from fedtap.provenance.ingredients import Ingredients
from fedtap.provenance.settings import settings_id
from fedtap.tasks import TASKS

CORE = "fedtap.federation.run"
"""Every run computes with this module and with what it imports."""


class Device(NamedTuple):
    type: str = "cpu"
    bfloat16: bool = False
    """Whether mixed precision is the default there."""
    memory: int = 0
    """Of one GPU, in bytes."""


class Footprint(NamedTuple):
    weights: int
    """How many one client trains."""
    activations: int
    """Bytes that one training step keeps for its backward pass, a frozen backbone included."""


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]
    """The complete scenario, as JSON values."""
    code: str
    """Of the code that this run computes with, and of `inputs`."""
    data_fingerprint: str
    weights_fingerprint: str
    """Of the pretrained encoder, if there is one."""
    cache_key: str
    import_roots: tuple[str, ...]
    footprint: Footprint
    pooled: bool
    device: str = "cpu"
    point: dict[str, Any] | None = None
    """In a sweep, the values of the swept keys."""
    class_names: tuple[str, ...] = ()
    """Of a classifier's outputs."""
    inputs: dict[Path | str, str] = field(default_factory=dict)
    """The content of each file, folder and download that the method and the tasks read."""
    ingredients: Ingredients = field(default_factory=dict)
    idle: tuple[str, ...] = ()
    """The keys and groups that do nothing in this run."""
    resets_optimizer: bool = False
    """What an unset `train.reset_optimizer` means for its method."""

    def on(self, device: Device) -> "Plan":
        """The plan for this hardware, with its precision resolved."""
        train = self.config["train"]
        if train["precision"] == "auto":
            train = train | {"precision": "bfloat16" if device.bfloat16 else "float32"}
        return replace(self, config=self.config | {"train": train}, device=device.type)

    @property
    def clients(self) -> int:
        """One with several tasks counts once for each."""
        is_sites, usual = (
            self.config["data"]["partition"] == "sites",
            self.config["clients_per_task"],
        )
        tasks = self.config["tasks"].values()
        return sum(len(task["names"]) if is_sites else task["count"] or usual for task in tasks)

    @property
    def participants(self) -> int:
        """About the most in one round."""
        drawn = self.config["clients_per_round"]
        return (
            min(self.clients, math.ceil(drawn * self.clients if drawn < 1 else drawn))
            if drawn
            else self.clients
        )

    @property
    def execution(self) -> ExecutionSettings:
        return ExecutionSettings.parse(self.config["execution"])

    @property
    def saves_models(self) -> bool:
        chosen = self.execution.save_models
        return self.point is None if chosen is None else chosen

    @cached_property
    def settings_id(self) -> str:
        """A hash of the settings that affect the result, and of nothing that only places it."""
        return settings_id(self.config)

    @cached_property
    def unnamed_id(self) -> str:
        """Like `settings_id`, but the same for a renamed plug-in."""
        return settings_id(self.config, named=False)

    def unnamed_ids(self) -> set[str]:
        """`unnamed_id` in each precision, since another device may have chosen another."""
        trains = (self.config["train"] | {"precision": p} for p in ("float32", "bfloat16"))
        return {settings_id(self.config | {"train": train}, named=False) for train in trains}

    @cached_property
    def run_id(self) -> str:
        inputs = self.code, self.data_fingerprint, self.weights_fingerprint, self.device
        return digest(self.unnamed_id, *inputs, length=16)

    def scenario(self) -> Scenario:
        """Load the scenario in this process, and make sure that it means the planned code."""
        sys.path += [root for root in self.import_roots if root not in sys.path]
        scenario = Scenario.parse(self.config)
        for path, content in self.inputs.items():
            if isinstance(path, Path) and path.is_file() and files.content(path) != content:
                raise RunError(
                    f"{path} is not as it was when this run was planned. If a plug-in only writes "
                    "it, declare its key as Annotated[Path, fedtap.settings.Placement]."
                )
        if code(scenario, self.inputs) != self.code:
            raise RunError(
                "an actor has other code than the command that planned this run. Install the same "
                "fedtap and plug-ins on every node, and do not edit them while they run."
            )
        return scenario


def parts(scenario: Scenario) -> list[Part]:
    """Its method, its data set, each task's kind, any model of the user's, and its problem."""
    method, data = scenario.method.name, scenario.data.name
    tasks = [(kind, TASKS[kind]) for kind in map(scenario.kind_of, scenario.tasks)]
    problem = "problem", scenario.problem_class
    model = [(name, scenario.model.module)] if (name := scenario.model.name) else []
    return [(method, scenario.method_class), (data, SOURCES[data]), *tasks, *model, problem]


def code(scenario: Scenario, inputs: dict[Path | str, str]) -> str:
    return describe(CORE, parts(scenario)).including(inputs)


def without_weights(config: dict[str, Any]) -> dict[str, Any]:
    """The config, changed so that building its networks reads no weights."""
    for encoder in (config["model"], config.get("stages", {}).get("convnet") or {}):
        encoder |= {"pretrained": False, "weights": None}
    return config
