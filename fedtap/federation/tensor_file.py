"""Writes named tensors to a store as a safetensors file, copying as little as it can."""

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from fedtap.results.store import Store


def write(
    store: Store, name: str, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    tensors = _apart(tensors)
    if not store.is_local:
        return store.write(name, safetensors.torch.save(tensors, metadata))
    with store.draft(name) as path:
        try:
            return safetensors.torch.save_file(tensors, path, metadata)
        except SafetensorError as error:
            raise OSError(error) from error


def _apart(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """safetensors takes only contiguous tensors that share no memory."""
    apart, seen = {}, set()
    for name, tensor in tensors.items():
        memory = tensor.untyped_storage().data_ptr()
        apart[name] = tensor.detach().to(
            "cpu",
            copy=memory in seen or not tensor.is_contiguous(),
            memory_format=torch.contiguous_format,
        )
        seen.add(memory)
    return apart
