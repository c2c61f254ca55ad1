"""Reads `model.weights`, and refuses a file that does not fill the model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from fedtap.errors import InputError

State = dict[str, Tensor]
WRAPPERS = ("state_dict", "model")
"""The keys under which training scripts keep the weights."""


def read(path: Path) -> State:
    """Runs no code that a pickle names."""
    try:
        if path.suffix == ".safetensors":
            stored: Any = safetensors.torch.load_file(path)
        else:
            stored = torch.load(path, "cpu", weights_only=True)
        state = next((stored[key] for key in WRAPPERS if key in stored), stored)
        return {name.removeprefix("module."): tensor for name, tensor in state.items()}
    except Exception as error:
        raise InputError(
            f"model.weights={path}: it cannot be read ({str(error).splitlines()[0][:200]}). "
            "It must be a .safetensors file, or a state_dict that torch.save wrote."
        ) from error


def load(module: nn.Module, path: Path, but: str = " ") -> None:
    """The tensors whose names start with `but` stay as they are."""
    own = module.state_dict()
    state = read(path) | {name: tensor for name, tensor in own.items() if name.startswith(but)}
    if problem := misfit(state, own):
        raise InputError(f"model.weights={path}: {problem}. Give the file of this very model.")
    module.load_state_dict({name: state.get(name, tensor) for name, tensor in own.items()})


def misfit(state: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> str:
    """Why `state` is not that of a model with its `own` one. It may hold other modules besides."""
    for name, tensor in own.items():
        if name not in state:
            if not name.endswith("num_batches_tracked"):
                return f"it lacks {name}, and begins with {next(iter(state), 'nothing')}"
        elif state[name].shape != tensor.shape:
            return f"its {name} is {tuple(state[name].shape)}, and not {tuple(tensor.shape)}"
    modules = {name.partition(".")[0] for name in own}
    for name in state.keys() - own.keys():
        if name.partition(".")[0] in modules and name.endswith(".weight"):
            return f"it has layers that the model lacks, such as {name}"
    return ""
