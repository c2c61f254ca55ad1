"""NYU Depth v2 (Silberman et al. 2012) with the 40 classes of Gupta et al. 2013.

The multi-task releases share their folders and differ in file formats.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fedtap.data import decode
from fedtap.data.files import PictureSource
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


class Nyud(PictureSource):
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
                arrays[field] = (
                    decode.photo(path, self.options.exif, self.options.bits)
                    if field == "image"
                    else _READERS[field](path, self.options.exif)
                )
        return arrays


def _semseg(path: Path, exif: decode.Exif) -> np.ndarray:
    stored = decode.class_map(path, exif, variable="segmentation")
    wrong = stored[(stored < 0) | (stored > len(CLASSES))]
    if wrong.size:
        raise InputError(
            f"it holds the value {wrong[0]}; expected 0 for unlabelled pixels and 1 to 40 for "
            "the classes. Use a release with the 40-class labels."
        )
    return np.where(stored == 0, IGNORE, stored - 1)


def _depth(path: Path, exif: decode.Exif) -> np.ndarray:
    stored = decode.stored(path, exif, variable="depth")
    if path.suffix.lower() != ".png":
        return stored
    if stored.dtype == np.uint8:
        raise InputError("it has 8 bits per pixel. Depth in a PNG must be 16-bit millimetres.")
    return stored / 1000


_READERS: dict[str, Callable[[Path, decode.Exif], np.ndarray]] = {
    "semseg": _semseg,
    "edge": decode.mask,
    "normals": lambda path, exif: decode.normals(decode.stored(path, exif)),
    "depth": _depth,
}
