"""The penalty that holds weights near a centre."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fedtap.models.learner import Learner


def proximal(learner: Learner, part: str, centre: Tensor) -> Tensor:
    """½‖part − centre‖², with a gradient for the part."""
    return F.mse_loss(learner.weights.differentiable(part), centre, reduction="sum") / 2


def drift(learner: Learner, start: dict[str, Tensor]) -> Tensor:
    """½‖θ − θ⁰‖² over the parts in `start`."""
    return torch.stack([proximal(learner, part, centre) for part, centre in start.items()]).sum()
