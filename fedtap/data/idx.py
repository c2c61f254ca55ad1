"""The IDX files in which MNIST, Fashion-MNIST and their like are published."""

import gzip
import math
from pathlib import Path

import numpy as np

from fedtap.data import decode
from fedtap.data.arrays import ArraySource, Records
from fedtap.errors import InputError

PREFIXES = {"train": ("train",), "test": ("t10k", "test")}
SPELLINGS = [f"{mark}idx{{axes}}-ubyte{packed}" for packed in ("", ".gz") for mark in "-."]
CURE = "Download it again."


class Idx(ArraySource):
    """Classes go by their numbers."""

    layout = (
        "train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte and "
        "t10k-labels-idx1-ubyte, each with or without .gz."
    )
    landmarks = tuple(f"train-images{ending.format(axes=3)}" for ending in SPELLINGS)

    def records(self, split: str) -> list[Records]:
        pictures, classes = self._path(split, "images", 3), self._path(split, "labels", 1)
        images, labels = read_idx(pictures, 3), read_idx(classes, 1)
        if len(images) != len(labels):
            raise InputError(
                f"{pictures} has {len(images)} images, but {classes} has {len(labels)} labels. "
                "Take both from the same data set."
            )
        grey = np.broadcast_to(images[..., None], (*images.shape, 3))
        return [Records(pictures, grey, [f"{label:03}" for label in labels.tolist()])]

    def _path(self, split: str, role: str, axes: int) -> Path:
        endings = [ending.format(axes=axes) for ending in SPELLINGS]
        names = [f"{prefix}-{role}{ending}" for prefix in PREFIXES[split] for ending in endings]
        for path in map(self.options.root.joinpath, names):
            if path.is_file():
                return path
        raise self.misfit(f"{self.options.root / names[0]} is missing.")


def read_idx(path: Path, axes: int) -> np.ndarray:
    with decode.reading(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        start = 4 + 4 * axes
        if content[:4] != bytes([0, 0, 8, axes]) or len(content) < start:
            raise InputError(f"it is no IDX file of bytes with {axes} axes. {CURE}")
        shape = np.frombuffer(content, ">u4", axes, offset=4).tolist()
        if len(content) - start != math.prod(shape):
            raise InputError(f"it does not hold the {shape[0]} records that it announces. {CURE}")
        return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
