"""Evens out the directions of a step, one weight matrix at a time.

A few directions make up most of a merged update, and what only some clients need is drowned.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from fedtap import threads
from fedtap.models.flat import dot

FLOOR = 1e-4
"""Directions below this share of the strongest one's energy are not told apart from rounding."""
THREADED = 1 << 22
"""Fewer multiplications are done before threads have started."""


def whiten_all(steps: Sequence[Tensor], power: float) -> None:
    operations = sum(step.numel() * min(step.shape) for step in steps)
    threads.each(partial(whiten, power=power), steps, operations > THREADED)


def whiten(step: Tensor, power: float) -> None:
    """U·S·Vᵀ becomes U·S^power·Vᵀ, at its former length, in place."""
    length = dot(step, step) ** 0.5
    if not length:
        return
    wide = step if len(step) <= step.shape[1] else step.T
    unit = wide / length
    # In float32, eigh fails where many rows are zero, as those of dead units are.
    energies, directions = torch.linalg.eigh((unit @ unit.T).double())
    energies = energies.clamp(min=0)
    scales = (energies + FLOOR * energies[-1]) ** ((power - 1) / 2)
    scales *= length / (energies * scales**2).sum().sqrt()
    wide.copy_((directions * scales).float() @ directions.T.float() @ unit)
