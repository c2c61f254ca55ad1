"""Named tensors in a store, as a safetensors file with a checksum. Writing copies little."""

import json
from mmap import mmap

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from fedtap.errors import DamagedFile
from fedtap.results.seal import BLANK, MARK, is_intact, seal, sealed
from fedtap.results.store import Store

CHECKSUM = "checksum"


def write(
    store: Store, name: str, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    tensors, metadata = _apart(tensors), (metadata or {}) | {CHECKSUM: json.dumps(BLANK)}
    if not store.is_local:
        return store.write(name, sealed(safetensors.torch.save(tensors, metadata)))
    with store.draft(name) as path:
        try:
            safetensors.torch.save_file(tensors, path, metadata)
        except SafetensorError as error:
            raise OSError(error) from error
        with path.open("rb+") as file, mmap(file.fileno(), 0) as content:
            return seal(content)


def read(store: Store, name: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata. A file written without a checksum is taken on trust."""
    try:
        content = store.read(name)
        tensors = safetensors.torch.load(content)
        header = content[8 : 8 + int.from_bytes(content[:8], "little")]
        metadata = json.loads(header).get("__metadata__") or {}
        if is_intact(content) or not (CHECKSUM in metadata or MARK in header):
            return tensors, metadata
    except (FileNotFoundError, SafetensorError, KeyError):  # the last for an unknown dtype
        pass
    raise DamagedFile(f"{store.location}/{name}")


def is_damaged(store: Store, name: str) -> bool:
    try:
        read(store, name)
    except DamagedFile:
        return True
    return False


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
