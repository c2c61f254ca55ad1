"""NYU Depth v2 (Silberman et al. 2012) with the 40 classes of Gupta et al. 2013.

The multi-task releases share their folders and differ in file formats.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fedtap.data.files import PictureSource
from fedtap.data.label_file import LabelFile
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

    def path(self, sample: str, field: str) -> Path:
        folder, extensions = _FILES[field]
        return self.find(folder, sample, extensions)

    def read_label(self, field: str, file: LabelFile) -> np.ndarray:
        if field == "semseg":
            return _semseg(file)
        if field == "depth":
            return _depth(file)
        return file.mask() if field == "edge" else file.normals()


def _semseg(file: LabelFile) -> np.ndarray:
    stored = file.classes(variable="segmentation")
    wrong = stored[(stored < 0) | (stored > len(CLASSES))]
    if wrong.size:
        raise InputError(
            f"it holds the value {wrong[0]}; expected 0 for unlabelled pixels and 1 to 40 for "
            "the classes. Use a release with the 40-class labels."
        )
    return np.where(stored == 0, IGNORE, stored - 1)


def _depth(file: LabelFile) -> np.ndarray:
    stored = file.depth("Write 0 there instead.", variable="depth")
    if file.path.suffix.lower() != ".png":
        return stored
    if stored.dtype == np.uint8:
        raise InputError("it has 8 bits per pixel. Depth in a PNG must be 16-bit millimetres.")
    return stored / 1000
