"""State as nested dicts and lists with tensors inside, and its file format."""

import json
from collections.abc import Callable
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

SKELETON = "skeleton"


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        values = [map_leaves(function, value) for value in tree]
        return values if isinstance(tree, list) else tuple(values)
    return function(tree)


def dumps(tree: Any) -> bytes:
    """A safetensors file in which one tensor is JSON that says where the others belong."""
    tensors: dict[str, Tensor] = {}
    skeleton = bytearray(json.dumps(_encode(tree, tensors)).encode())
    return safetensors.torch.save(
        tensors | {SKELETON: torch.frombuffer(skeleton, dtype=torch.uint8)}
    )


def _encode(node: Any, tensors: dict[str, Tensor]) -> Any:
    """As a recursive closure, this would keep the copies until a garbage collection."""
    if isinstance(node, Tensor):
        name = str(len(tensors))
        tensors[name] = node.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"tensor": name}
    if isinstance(node, dict):  # as pairs, since JSON would turn number keys into text
        return {"dict": [_encode(list(pair), tensors) for pair in node.items()]}
    if isinstance(node, list | tuple):
        values = [_encode(value, tensors) for value in node]
        return values if isinstance(node, list) else {"tuple": values}
    return node


def loads(data: bytes) -> Any:
    tensors = safetensors.torch.load(data)

    def decode(node: dict[str, Any]) -> Any:
        ((kind, content),) = node.items()
        if kind == "tensor":
            return tensors[content]
        return dict(content) if kind == "dict" else tuple(content)

    return json.loads(tensors[SKELETON].numpy().tobytes(), object_hook=decode)
