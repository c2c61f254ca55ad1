"""PASCAL-Context (Mottaghi et al. 2014) with the five tasks of Maninis et al. 2019."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedtap.data import decode
from fedtap.data.conform import check_size
from fedtap.data.files import PictureSource
from fedtap.data.label_file import LabelFile
from fedtap.data.resize import nearest
from fedtap.errors import InputError
from fedtap.tasks.label import Label
from fedtap.tasks.thinning import thin

CLASSES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "dining table", "dog", "horse", "motorbike", "person", "potted plant", "sheep", "sofa",
    "train", "tv monitor",
)  # fmt: skip

PARTS = {
    "background": "",
    "head": "hair head lear rear lebrow rebrow leye reye mouth nose",
    "torso": "neck torso",
    "upper arm": "luarm ruarm",
    "lower arm": "llarm rlarm lhand rhand",
    "upper leg": "luleg ruleg",
    "lower leg": "llleg rlleg lfoot rfoot",
}
"""Each class, and the PASCAL-Part names that it merges."""

NORMALS_CLASSES = (
    3, 4, 6, 9, 10, 11, 13, 15, 17, 18, 22, 23, 29, 30, 33, 34, 36, 37, 38, 39, 41, 43, 46, 49, 50,
    51, 53, 55, 56, 59, 61, 62, 65, 66, 68, 69, 72, 73, 78, 83, 84, 85, 87, 88, 95, 96, 101, 104,
    105, 107, 111, 113, 115, 122, 124, 135, 141, 142, 143, 146, 150, 154, 157, 158, 159, 165, 172,
    174, 181, 183, 184, 191, 193, 195, 197, 199, 202, 213, 215, 216, 219, 220, 223, 225, 228, 230,
    232, 233, 238, 239, 242, 243, 246, 250, 251, 252, 255, 260, 261, 263, 269, 272, 273, 275, 281,
    283, 284, 285, 286, 287, 288, 290, 291, 292, 293, 295, 304, 307, 309, 310, 314, 315, 319, 323,
    329, 330, 331, 336, 342, 345, 349, 350, 351, 352, 355, 357, 368, 370, 371, 374, 379, 380, 383,
    384, 397, 401, 403, 405, 407, 408, 411, 412, 413, 414, 417, 419, 421, 423, 427, 429, 430, 432,
    440, 441, 442, 443, 444, 446, 454, 457,
)  # fmt: skip
"""The Context classes that also occur in NYUD-v2, from which the normals were distilled."""

_PERSON = CLASSES.index("person")
_PART_CLASS = {part: index for index, parts in enumerate(PARTS.values()) for part in parts.split()}

_VOC_SEMSEG = "semseg/VOC12"
_FILES = {
    "image": ("JPEGImages", (".jpg", ".jpeg")),
    "semseg": ("semseg/pascal-context", (".png",)),
    "parts": ("human_parts", (".mat",)),
    "sal": ("sal_distill", (".png",)),
    "normals": ("normals_distill", (".png",)),
    "edge": ("pascal-context/trainval", (".mat",)),
    "edge-truth": ("pascal-context/trainval", (".mat",)),
}


class PascalContext(PictureSource):
    layout = (
        "ImageSets/Context/{train,val}.txt, JPEGImages/<id>.jpg, pascal-context/trainval/<id>.mat, "
        "semseg/{VOC12,pascal-context}/<id>.png, human_parts/<id>.mat, normals_distill/<id>.png "
        "and sal_distill/<id>.png."
    )
    landmarks = ("ImageSets/Context",)

    class Options(PictureSource.Options):
        """The defaults are what the releases' own loaders do."""

        exif: decode.Exif = "ignore"
        resize_labels: bool = True

    options: Options

    @property
    def labels(self) -> Mapping[str, Label]:
        return {
            "semseg": Label("semseg", CLASSES),
            "parts": Label("parts", tuple(PARTS)),
            "sal": Label("sal"),
            "normals": Label("normals"),
            "edge": Label("edge", max_distance=0.0075, truth="edge-truth"),
        }

    def path(self, sample: str, field: str) -> Path:
        folder, extensions = _FILES[field]
        in_voc = field == "semseg" and self.candidates(_VOC_SEMSEG, sample, extensions)
        return self.find(_VOC_SEMSEG if in_voc else folder, sample, extensions)

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        return super().files(sample, [*fields, "edge"] if "normals" in fields else fields)

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        """The regions in the edges' file give both kinds of edge, and where normals count."""
        edges = [field for field in fields if field in _FROM_REGIONS]
        arrays = super().read(sample, [field for field in fields if field not in edges])
        if edges or "normals" in fields:
            with decode.reading(path := self.path(sample, "edge")):
                regions = _regions(path)
                if "normals" in fields:
                    arrays["normals"] = _indoors_only(arrays["normals"], regions)
            arrays |= {field: _FROM_REGIONS[field](regions) for field in edges}
        return arrays

    def read_label(self, field: str, file: LabelFile) -> np.ndarray:
        file = replace(file, facts={})  # The release fixes the meaning of each index and grey.
        if field == "semseg":
            return file.classes()
        if field == "sal":
            return file.mask(threshold=127)
        return file.normals() if field == "normals" else _parts(file.path)


def _regions(path: Path) -> np.ndarray:
    regions = decode.whole_numbers(decode.matlab(path, "LabelMap"))
    if regions.ndim != 2 or not regions.size:
        raise InputError(f"its LabelMap has the shape {regions.shape}; it must be H×W.")
    return np.ascontiguousarray(regions)


def _edge(regions: np.ndarray) -> np.ndarray:
    """The training label: where the 4-neighbour Laplacian of the class ids is not zero."""
    around = np.pad(regions, 1, mode="reflect")
    neighbours = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
    return thin(neighbours != 4 * regions)


def _edge_truth(regions: np.ndarray) -> np.ndarray:
    """What SEISM scores against: pixels unlike their right, lower or lower-right neighbour."""
    after = np.pad(regions, (0, 1), mode="edge")
    right, lower, diagonal = after[:-1, 1:], after[1:, :-1], after[1:, 1:]
    return thin((regions != right) | (regions != lower) | (regions != diagonal))


def _indoors_only(normals: np.ndarray, regions: np.ndarray) -> np.ndarray:
    check_size(regions.shape, normals.shape[:2], may_resize=True)
    valid = nearest(np.isin(regions, NORMALS_CLASSES), normals.shape[:2])
    return np.where(valid[..., None], normals, 0)


def _parts(path: Path) -> np.ndarray:
    """Fields are taken by position, as the releases' own loaders take them."""
    objects = decode.matlab(path, "anno")[0, 0][1].ravel()
    if not objects.size:
        raise InputError("it lists no object. Use the file of the original release.")
    classes = np.zeros(objects[0][2].shape, np.uint8)
    for thing in objects:
        if thing[1].item() == _PERSON:
            for name, mask in thing[3].ravel():
                if name.item() not in _PART_CLASS:
                    raise InputError(f"{name.item()} is not a body part of PASCAL-Part.")
                classes[mask != 0] = _PART_CLASS[name.item()]
    return classes


_FROM_REGIONS = {"edge": _edge, "edge-truth": _edge_truth}
