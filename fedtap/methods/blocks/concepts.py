"""Every kind of label as named classes, so that each pixel can have a text anchor."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fedtap.tasks.label import IGNORE, Label

NONE = -1
"""The class of a pixel that has no label."""
DEPTH_CUTS = (1.5, 2.5, 4.0)
TASK_NAMES = {
    "semseg": "semantic segmentation",
    "parts": "human part segmentation",
    "sal": "salient object detection",
    "normals": "surface normal estimation",
    "edge": "edge detection",
    "depth": "depth estimation",
}
PHRASES = {
    "sal": ("background", "salient object"),
    "edge": ("inside of a region", "boundary between regions"),
    "normals": tuple(
        f"surface facing {way}"
        for way in ("right", "up", "the viewer", "left", "down", "away from the viewer")
    ),
    "depth": ("very near", "near", "far", "very far"),
}


def phrases(label: Label) -> Sequence[str]:
    """The name of each class; empty if the label has none."""
    return PHRASES.get(label.kind, label.classes)


def classes(label: Label, target: Tensor) -> Tensor:
    """A batch of targets → B×H×W indices into `phrases`."""
    if label.kind == "normals":
        length, facing = torch.cat([target, -target], dim=-1).max(dim=-1)
        return facing.masked_fill(length == 0, NONE)
    if label.kind == "depth":
        ranges = torch.stack([target >= cut for cut in DEPTH_CUTS]).sum(dim=0)
        return ranges.masked_fill(target <= 0, NONE)
    return target.long().masked_fill(target == IGNORE, NONE)


def at_centres(pixels: Tensor, cells: Sequence[int], stride: int) -> Tensor:
    """The class at the centre of each cell of a feature map, which may reach past the image."""
    centres = pixels[:, stride // 2 :: stride, stride // 2 :: stride]
    missing = (0, cells[1] - centres.shape[2], 0, cells[0] - centres.shape[1])
    return F.pad(centres, missing, value=NONE)
