"""Learning from a frozen earlier model."""

from typing import Generic, TypeVar

import torch.nn.functional as F
from torch import Tensor, nn

from fedtap.models.flat import FlatWeights

Module = TypeVar("Module", bound=nn.Module)


def distil(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Cross-entropy between softened logits, classes last, without the T² factor."""
    targets = F.softmax(teacher.detach() / temperature, dim=-1)
    return -(targets * F.log_softmax(student / temperature, dim=-1)).sum(dim=-1).mean()


class Teacher(Generic[Module]):
    """A module that takes its weights from messages and never learns.

    Until it is put in eval mode, batch norm that is not frozen uses each batch's own statistics.
    """

    def __init__(self, module: Module) -> None:
        self._weights = FlatWeights(module)
        self.module = module.requires_grad_(False).train()
        for layer in module.modules():
            layer.training &= isinstance(layer, nn.modules.batchnorm._BatchNorm)

    def load(self, weights: Tensor) -> None:
        """View these flat weights, on their device, without copying them."""
        self.module.to(weights.device)
        self._weights.view(weights)
        self.module.requires_grad_(False)
