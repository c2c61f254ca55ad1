"""State as nested dicts and lists with tensors inside, and its file format."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor

from fedtap.federation import tensor_file
from fedtap.results.store import Store

SKELETON = "skeleton"


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        values = [map_leaves(function, value) for value in tree]
        return getattr(tree, "_make", type(tree))(values)  # a named tuple stays one
    return function(tree)


def tensors_in(tree: Any) -> list[Tensor]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def copied(tree: Any) -> Any:
    """A tensor that is in it several times is copied once."""
    clone = cache(Tensor.clone)
    return map_leaves(lambda leaf: clone(leaf) if isinstance(leaf, Tensor) else leaf, tree)


def save(store: Store, name: str, tree: Any) -> None:
    """As a safetensors file in which one tensor is JSON that says where the others belong."""
    tensors: dict[str, Tensor] = {}
    skeleton = bytearray(json.dumps(_encode(tree, tensors)).encode())
    tensors[SKELETON] = torch.frombuffer(skeleton, dtype=torch.uint8)
    tensor_file.write(store, name, tensors)


def _encode(node: Any, tensors: dict[str, Tensor]) -> Any:
    """As a recursive closure, this would keep the tensors until a garbage collection."""
    if isinstance(node, Tensor):
        name = str(len(tensors))
        tensors[name] = node
        return {"tensor": name}
    if isinstance(node, Mapping):  # as pairs, since JSON would turn number keys into text
        return {"dict": [_encode(list(pair), tensors) for pair in node.items()]}
    if isinstance(node, list | tuple):
        values = [_encode(value, tensors) for value in node]
        return values if isinstance(node, list) else {"tuple": values}
    return node


def load(store: Store, name: str) -> Any:
    tensors, _ = tensor_file.read(store, name)

    def decode(node: dict[str, Any]) -> Any:
        ((kind, content),) = node.items()
        if kind == "tensor":
            return tensors[content]
        return dict(content) if kind == "dict" else tuple(content)

    return json.loads(tensors[SKELETON].numpy().tobytes(), object_hook=decode)
