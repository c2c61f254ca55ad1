"""A checked scenario with its identity: all that an actor needs to take part in a run."""

import json
import sys
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from fedtap.errors import RunError
from fedtap.federation import fingerprint
from fedtap.federation.scenario import Scenario
from fedtap.federation.settings import ExecutionSettings
from fedtap.registry import is_plugin, split_plugin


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

    def on(self, device: Device) -> "Plan":
        """The plan for this hardware, with its precision resolved."""
        config = deepcopy(self.config)
        if config["train"]["precision"] == "auto":
            config["train"]["precision"] = "bfloat16" if device.bfloat16 else "float32"
        return replace(self, config=config, device=device.type)

    @property
    def clients(self) -> int:
        return len(self.config["tasks"]) * self.config["clients_per_task"]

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
        config = deepcopy(self.config)
        del config["name"], config["eval"]["threads"]
        config["execution"] = config["execution"]["threads"]
        config["data"].pop("root", None)
        for group, key in plugin_names(config):
            group[key] = split_plugin(group[key])[1]  # its source is in `code`
        return fingerprint.digest([json.dumps(config, sort_keys=True)])

    def settings_ids(self) -> set[str]:
        """`settings_id` in each precision, since another device may have chosen another."""
        trains = (self.config["train"] | {"precision": p} for p in ("float32", "bfloat16"))
        return {replace(self, config=self.config | {"train": t}).settings_id for t in trains}

    @cached_property
    def run_id(self) -> str:
        inputs = self.code, self.data_fingerprint, self.weights_fingerprint, self.device
        return fingerprint.digest([self.settings_id, *inputs])

    def scenario(self) -> Scenario:
        """Load the scenario in this process, and make sure that it means the planned code."""
        sys.path += [root for root in self.import_roots if root not in sys.path]
        scenario = Scenario.parse(self.config)
        if fingerprint.code(scenario) != self.code:
            raise RunError(
                "an actor has other code than the command that planned this run. Install the same "
                "fedtap and plug-ins on every node, and do not edit them while they run."
            )
        return scenario


def plugin_names(config: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Each group of a config that names a plug-in, with the key that does."""
    named = [(config["method"], "name"), (config["data"], "name")]
    named += [(task, "kind") for task in config["tasks"].values()]
    return [(group, key) for group, key in named if is_plugin(group.get(key) or "")]


def without_weights(config: dict[str, Any]) -> dict[str, Any]:
    """The config, changed so that building its networks downloads nothing."""
    for encoder in (config["model"], config.get("stages", {}).get("convnet") or {}):
        encoder["pretrained"] = False
    return config
