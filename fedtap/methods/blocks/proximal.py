"""The penalty that holds weights near a centre."""

import torch.nn.functional as F
from torch import Tensor

from fedtap.models.learner import Learner


def proximal(learner: Learner, part: str, centre: Tensor) -> Tensor:
    """½‖part − centre‖², with a gradient for the part."""
    return F.mse_loss(learner.weights.differentiable(part), centre, reduction="sum") / 2
