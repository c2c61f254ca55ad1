"""A client's final model as a safetensors file, and back for inference."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedtap.config.kinds import options_of
from fedtap.config.scenario import Scenario
from fedtap.errors import DamagedFile, InputError
from fedtap.federation import tensor_file
from fedtap.federation.plan import Plan, without_weights
from fedtap.federation.planner import problem_of
from fedtap.models.settings import LOCAL_ENCODER
from fedtap.provenance.settings import plugin_names, split_plugin
from fedtap.results.seal import is_intact
from fedtap.results.store import Store

FORMAT_VERSION = 2
FILE = re.compile(r"client-\d+\.safetensors")
RETIRED_KEYS = {
    *("spectral_power", "encoder_gain", "projection", "kin", "recall", "ridge", "apply_to"),
    *("rejoin", "noise", "temperature", "sparsity_sign", "alignment", "prune_idle", "patience"),
    *("tpl_steps", "tpl_rate", "pools", "normalisation", "encoder_selection"),
}
"""Those of FedTAP, under `method`."""


def model_file(run_id: str, client: int) -> str:
    return f"models/{run_id}/client-{client}.safetensors"


def save_model(store: Store, plan: Plan, client: int, weights: dict[str, Tensor]) -> None:
    about = {"format_version": FORMAT_VERSION, "client": client, "config": plan.config}
    if plan.class_names:
        about["classes"] = plan.class_names
    if (encoder := plan.config["model"]["encoder"]).startswith(LOCAL_ENCODER):
        about["encoder"] = Path(encoder.removeprefix(LOCAL_ENCODER), "config.json").read_text()
    metadata = {name: json.dumps(value) for name, value in about.items()}
    name = model_file(plan.run_id, client)
    if _is_changed(store, name):
        store.set_aside(plan.run_id, [name])
    tensor_file.write(store, name, weights, metadata)


def changed_models(store: Store, plan: Plan) -> list[str]:
    """One that is missing was never saved, or was deleted to make room."""
    return [name for name in saved_models(store, plan) if not is_intact(store.read(name))]


def saved_models(store: Store, plan: Plan) -> list[str]:
    folder = f"models/{plan.run_id}"
    return [f"{folder}/{name}" for name in sorted(store.names(folder)) if FILE.fullmatch(name)]


def _is_changed(store: Store, name: str) -> bool:
    return store.exists(name) and not is_intact(store.read(name))


def read_model(store: Store, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Its weights, and what `save_model` noted about it."""
    path = f"{store.location}/{name}"
    if not store.exists(name):
        raise InputError(f"{path}: no such file")
    try:
        weights, metadata = tensor_file.read(store, name)
    except DamagedFile:
        raise InputError(
            f"{path} is damaged, or is not a model that fedtap saved. "
            "The command that made its run makes a damaged one again."
        ) from None
    if not {"format_version", "client", "config"} <= metadata.keys():
        raise InputError(f"{path} is not a model that fedtap saved")
    about = {key: json.loads(text) for key, text in metadata.items()}
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} has format {about['format_version']}. Upgrade fedtap.")
    return weights, about


class Model(nn.Module):
    """A trained client's network, with the preprocessing that it was scored with."""

    def __init__(self, scenario: Scenario, client: int, classes: Sequence[str] = ()) -> None:
        super().__init__()
        problem = problem_of(scenario, classes)
        self.task_name = problem.members[client].task
        self.task, self.size = problem.tasks[self.task_name], scenario.data.size
        self.network, self._predict = (
            problem.method().initial_network(self.task_name),
            problem.predict,
        )
        self.classes = list(classes)
        """The names of a classifier's outputs."""

    @torch.no_grad()
    def forward(self, images: Sequence[np.ndarray]) -> Tensor:
        """uint8 H×W×3 images → the task's raw output: B×outputs×H×W, or B×classes."""
        images = [np.asarray(image) for image in images]
        if (forms := {(image.dtype.name, *image.shape[2:]) for image in images}) != {("uint8", 3)}:
            raise InputError(f"a model takes a list of uint8 H×W×3 images, not {forms}")
        return self._predict(self.network, images)


def load_model(path: str | os.PathLike[str], plugins: Sequence[str] = ()) -> Model:
    """Needs neither the data nor a download. It imports only the plug-ins that you list."""
    weights, about = read_model(Store(Path(path).parent), Path(path).name)
    config = about["config"]
    listed, needed = [split_plugin(name)[0] for name in plugins], []
    for group, key in plugin_names(config):
        was = split_plugin(group[key])[0]
        # A file may have moved: a listed one of the same name stands for it.
        namesakes = [place for place in listed if Path(place).name == Path(was).name]
        if not namesakes:
            needed.append(group[key])
        elif was not in namesakes:
            group[key] = group[key].replace(was, namesakes[0], 1)
    if needed:
        raise InputError(f"{path} needs code of your own. If you trust it, pass plugins={needed}.")
    _upgrade(config)
    with TemporaryDirectory(prefix="fedtap-") as folder:
        if "encoder" in about:  # the folder that described it may be gone
            Path(folder, "config.json").write_text(about["encoder"])
            config["model"]["encoder"] = LOCAL_ENCODER + folder
        scenario = Scenario.parse(without_weights(config))
        model = Model(scenario, about["client"], about.get("classes", ()))
    model.network.load_state_dict(weights)
    return model.eval()


def _upgrade(config: dict[str, Any]) -> None:
    """Earlier releases had one norm, and keys that have since moved or gone."""
    config["model"].setdefault("decoder_norm", "instance")
    config.get("stages", {}).pop("epochs", None)
    method = config["method"]
    known = options_of(
        "method", method["name"], "stages" in config, config["data"]["name"]
    ).model_fields
    for key in RETIRED_KEYS - known.keys():
        method.pop(key, None)
