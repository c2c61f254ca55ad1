"""A client's final model as a safetensors file, and back for inference."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedtap.data.augment import evaluation_batch
from fedtap.data.crops import central_crops
from fedtap.errors import DamagedFile, InputError
from fedtap.federation import tensor_file
from fedtap.federation.cast import Cast
from fedtap.federation.plan import Plan, without_weights
from fedtap.federation.scenario import Scenario
from fedtap.models.classifier import Classifier, restrict
from fedtap.models.linear import restore_linear_layers
from fedtap.provenance.settings import plugin_names, split_plugin
from fedtap.results.seal import is_intact
from fedtap.results.store import Store

FORMAT_VERSION = 1


def model_file(run_id: str, client: int) -> str:
    return f"models/{run_id}/client-{client}.safetensors"


def save_model(store: Store, plan: Plan, client: int, weights: dict[str, Tensor]) -> None:
    about = {"format_version": FORMAT_VERSION, "client": client, "config": plan.config}
    if plan.class_names:
        about["classes"] = plan.class_names
    metadata = {name: json.dumps(value) for name, value in about.items()}
    name = model_file(plan.run_id, client)
    if _is_changed(store, name):
        store.set_aside(plan.run_id, [name])
    tensor_file.write(store, name, weights, metadata)


def changed_models(store: Store, plan: Plan) -> list[str]:
    """One that is missing was never saved, or was deleted to make room."""
    names = (model_file(plan.run_id, client) for client in range(plan.clients))
    return [name for name in names if _is_changed(store, name)]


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

    def __init__(self, scenario: Scenario, client: int) -> None:
        super().__init__()
        cast = Cast(scenario)
        self.task_name = cast.members[client].task
        self.task, self.size = cast.tasks[self.task_name], scenario.data.size
        self.network = cast.method().initial_network(self.task_name)
        restore_linear_layers(self.network)
        self.classes: list[str] = []
        """The names of a classifier's outputs."""

    @torch.no_grad()
    def forward(self, images: Sequence[np.ndarray]) -> Tensor:
        """uint8 H×W×3 images of one size → the task's raw output, B×outputs×H×W."""
        images = [np.asarray(image) for image in images]
        if isinstance(self.network, Classifier):
            return self._classify(self.network, images)
        forms = {(image.dtype.name, *image.shape) for image in images}
        if len(forms) != 1 or images[0].dtype != np.uint8 or images[0].shape[2:] != (3,):
            raise InputError(f"a model takes a list of uint8 H×W×3 images of one size, not {forms}")
        batch, inside = evaluation_batch(images, self.size, next(self.parameters()).device)
        return self.network(batch).prediction[:, :, *inside]

    def _classify(self, network: Classifier, images: list[np.ndarray]) -> Tensor:
        """Images of any sizes → B×classes logits, without the classes that the client never saw."""
        forms = {(image.dtype.name, *image.shape[2:]) for image in images}
        if forms != {("uint8", 3)}:
            raise InputError(f"a classifier takes a list of uint8 H×W×3 images, not {forms}")
        batch = central_crops(images, self.size, network.task.device)
        return restrict(network(network.prepare(batch)).prediction, network.seen)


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
    model = Model(Scenario.parse(without_weights(config)), about["client"])
    model.network.load_state_dict(weights)
    model.classes = about.get("classes", [])
    return model.eval()
