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

    def encode(node: Any) -> Any:
        if isinstance(node, Tensor):
            name = str(len(tensors))
            tensors[name] = node.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"tensor": name}
        if isinstance(node, dict):  # as pairs, since JSON would turn number keys into text
            return {"dict": [[encode(key), encode(value)] for key, value in node.items()]}
        if isinstance(node, tuple):
            return {"tuple": [encode(value) for value in node]}
        return [encode(value) for value in node] if isinstance(node, list) else node

    skeleton = bytearray(json.dumps(encode(tree)).encode())
    return safetensors.torch.save(
        tensors | {SKELETON: torch.frombuffer(skeleton, dtype=torch.uint8)}
    )


def loads(data: bytes) -> Any:
    tensors = safetensors.torch.load(data)

    def decode(node: dict[str, Any]) -> Any:
        ((kind, content),) = node.items()
        if kind == "tensor":
            return tensors[content]
        return dict(content) if kind == "dict" else tuple(content)

    return json.loads(tensors[SKELETON].numpy().tobytes(), object_hook=decode)
