"""How LANDER reads an encoder: one map, projected cell by cell into the anchors' space."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fedtap.data.augment import MEAN, STD
from fedtap.methods.blocks.concepts import NONE
from fedtap.methods.blocks.distillation import distil
from fedtap.methods.blocks.text import bounding, distances
from fedtap.models.encoder import Encoder
from fedtap.models.network import padded_size

STRIDE, GRID = 16, 4


class Head(NamedTuple):
    """What reads one task off a map."""

    projection: Tensor
    """A linear layer's weight and bias, flat."""
    anchors: Tensor
    """K×D."""

    def project(self, map_: Tensor) -> Tensor:
        """C×h×w → f, h×w×D."""
        width = self.anchors.shape[1]
        weight, bias = self.projection[:-width].view(width, -1), self.projection[-width:]
        return F.linear(map_.float().movedim(0, -1), weight, bias)


def level(encoder: Encoder) -> int:
    """Which of the encoder's maps is anchored: the last of those nearest to stride 16."""
    return min(
        reversed(range(len(encoder.strides))), key=lambda i: abs(encoder.strides[i] - STRIDE)
    )


def encode(encoder: Encoder, images: Tensor) -> list[Tensor]:
    """The maps of images in [0, 1], normalised and padded as real ones are."""
    mean, std = images.new_tensor([MEAN, STD])[..., None, None]
    height, width = images.shape[-2:]
    padded = padded_size((height, width), encoder.strides[-1])
    return encoder(F.pad((images - mean) / std, (0, padded[1] - width, 0, padded[0] - height)))


def random_grids(heads: Sequence[Head], size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Random 4×4 classes per head: as B×D×4×4 anchors, and as B×H×W labels."""
    grids = torch.stack([torch.randint(len(head.anchors), (GRID, GRID)) for head in heads])
    codes = torch.stack([head.anchors[grid] for head, grid in zip(heads, grids, strict=True)])
    return codes.movedim(3, 1), F.interpolate(grids[:, None].float(), size)[:, 0].long()


def label_losses(
    heads: Sequence[Head], maps: Tensor, cells: Tensor, radius: float
) -> tuple[Tensor, Tensor]:
    """CE on the logits −MSE(f, t_k)/r, and B. Each image has its own head."""
    errors, surprises = [], []
    for head, map_, own in zip(heads, maps, cells.clamp(min=0)[..., None], strict=True):
        apart = distances(head.project(map_), head.anchors)
        errors.append(apart.gather(-1, own))
        surprises.append(-(-apart / radius).log_softmax(dim=-1).gather(-1, own))
    valid = (cells != NONE)[..., None]
    surprise = (torch.stack(surprises) * valid).sum() / valid.sum().clamp(min=1)
    return surprise, bounding(torch.stack(errors), valid, radius)


def replay_loss(
    heads: Sequence[Head], student: Tensor, teacher: Tensor, radius: float, temperature: float
) -> Tensor:
    """KD + MSE(f, f_teacher) between two batches of maps. Each image has its own head."""
    losses = []
    for head, new, old in zip(heads, student, teacher, strict=True):
        f, known = head.project(new), head.project(old)
        logits, targets = (-distances(x, head.anchors) / radius for x in (f, known))
        losses.append(distil(logits, targets, temperature) + F.mse_loss(f, known))
    return torch.stack(losses).mean()
