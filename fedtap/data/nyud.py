"""NYU Depth v2 (Silberman et al. 2012) with the 40 classes of Gupta et al. 2013.

The multi-task releases share their folders and differ in file formats.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fedtap.data import decode
from fedtap.data.files import FileSource
from fedtap.data.source import SplitName
from fedtap.errors import InputError
from fedtap.tasks.label import IGNORE, Label

CLASSES = (
    "wall", "floor", "cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf",
    "picture", "counter", "blinds", "desk", "shelves", "curtain", "dresser", "pillow", "mirror",
    "floor mat", "clothes", "ceiling", "books", "refrigerator", "television", "paper", "towel",
    "shower curtain", "box", "whiteboard", "person", "night stand", "toilet", "sink", "lamp",
    "bathtub", "bag", "other structure", "other furniture", "other prop",
)  # fmt: skip

_FILES = {
    "image": ("images", (".jpg", ".jpeg", ".png")),
    "semseg": ("segmentation", (".png", ".mat")),
    "edge": ("edge", (".png", ".npy")),
    "normals": ("normals", (".png", ".npy", ".jpg", ".jpeg")),
    "depth": ("depth", (".npy", ".mat", ".png")),
}


class Nyud(FileSource):
    layout = (
        "gt_sets/{train,val}.txt, and <id>.<extension> in each of "
        "images/, segmentation/, edge/, normals/ and depth/."
    )
    landmarks = ("gt_sets",)

    @property
    def labels(self) -> Mapping[str, Label]:
        return {
            "semseg": Label("semseg", CLASSES),
            "normals": Label("normals"),
            "edge": Label("edge", max_distance=0.011),
            "depth": Label("depth"),
        }

    def split_list(self, split: SplitName) -> Path:
        return self.options.root / "gt_sets" / ("train.txt" if split == "train" else "val.txt")

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        return [self.find(_FILES[field][0], sample, _FILES[field][1]) for field in fields]

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        arrays = {}
        for field, path in zip(fields, self.files(sample, fields), strict=True):
            with decode.reading(path):
                arrays[field] = _READERS[field](path)
        return arrays


def _semseg(path: Path) -> np.ndarray:
    stored = decode.whole_numbers(
        decode.single_channel(decode.stored(path, variable="segmentation"))
    )
    wrong = stored[(stored < 0) | (stored > len(CLASSES))]
    if wrong.size:
        raise InputError(
            f"it holds the value {wrong[0]}; expected 0 for unlabelled pixels and 1 to 40 for "
            "the classes. Use a release with the 40-class labels."
        )
    return np.where(stored == 0, IGNORE, stored - 1)


def _edge(path: Path) -> np.ndarray:
    return decode.binary(decode.single_channel(decode.stored(path)))


def _normals(path: Path) -> np.ndarray:
    return decode.normals(decode.stored(path))


def _depth(path: Path) -> np.ndarray:
    stored = decode.stored(path, variable="depth")
    if path.suffix.lower() != ".png":
        return stored
    if stored.dtype == np.uint8:
        raise InputError("it has 8 bits per pixel. Depth in a PNG must be 16-bit millimetres.")
    return stored / 1000


_READERS: dict[str, Callable[[Path], np.ndarray]] = {
    "image": decode.photo,
    "semseg": _semseg,
    "edge": _edge,
    "normals": _normals,
    "depth": _depth,
}
