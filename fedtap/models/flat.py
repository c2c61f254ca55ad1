"""A network's trainable weights as one vector."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

CHUNK = 1 << 16


def dot(one: Tensor, other: Tensor) -> float:
    """Unlike a BLAS product, it rounds the same wherever in memory the vectors lie."""
    pairs = zip(one.flatten().split(CHUNK), other.flatten().split(CHUNK), strict=True)
    return sum(float((a * b).sum()) for a, b in pairs)


class FlatWeights:
    """Moves the weights into `vector`, part after part, and leaves the network viewing it.

    `vector` is itself differentiable, and shares its gradient with the network's parameters.
    """

    def __init__(self, network: nn.Module) -> None:
        _to_channels_last(network)
        self._parameters = {
            name: parameter
            for name, parameter in network.named_parameters()
            if parameter.requires_grad
        }
        self.tensors: dict[str, slice] = {}
        """Where each parameter lies in the vector, by its full name."""
        self.parts: dict[str, slice] = {}
        """Where each child of the network lies in the vector."""
        stop = 0
        for name, parameter in self._parameters.items():
            start, stop = stop, stop + parameter.numel()
            self.tensors[name] = slice(start, stop)
            part = name.partition(".")[0]
            self.parts[part] = slice(self.parts.get(part, self.tensors[name]).start, stop)

        self._forms = [
            (parameter, parameter.shape, parameter.stride(), self.tensors[name].start)
            for name, parameter in self._parameters.items()
        ]
        vector = next(network.parameters()).new_empty(stop)
        for parameter, view in self._views(vector):
            view.copy_(parameter.data)
        self.view(vector)

    def view(self, vector: Tensor) -> None:
        """Make this vector the network's weights, without copying it."""
        self.vector = vector.detach().requires_grad_()
        for parameter, view in self._views(vector):
            parameter.data, parameter.requires_grad = view, True

    def __getitem__(self, part: str) -> Tensor:
        """A view of one part's current values, outside autograd."""
        return self.vector.detach()[self.parts[part]]

    def differentiable(self, part: str) -> Tensor:
        """A view of one part for use in a penalty."""
        if self.vector.grad is None:
            return self.vector[self.parts[part]]
        leaf = self[part].requires_grad_()  # a slice's gradient would pass through a whole vector
        leaf.grad = self.vector.grad[self.parts[part]]
        return leaf

    def layout(self, part: str) -> dict[str, slice]:
        """Where each parameter lies within its part."""
        offset = self.parts[part].start
        return {
            name: slice(where.start - offset, where.stop - offset)
            for name, where in self.tensors.items()
            if name.partition(".")[0] == part
        }

    def matrices(self, part: str, values: Tensor) -> list[Tensor]:
        """Views of a vector like this part: a row per output, for each weight that has inputs."""
        return [
            values[where].view(len(parameter), -1)
            for name, where in self.layout(part).items()
            if (parameter := self._parameters[name]).ndim > 1
        ]

    def attach_gradient(self) -> Tensor:
        """Allocate the one buffer into which `backward` accumulates."""
        self.vector.grad = gradient = torch.zeros_like(self.vector)
        for parameter, view in self._views(gradient):
            parameter.grad = view
        return gradient

    def release_gradient(self) -> None:
        for tensor in (self.vector, *self._parameters.values()):
            tensor.grad = None

    def _views(self, vector: Tensor) -> Iterator[tuple[nn.Parameter, Tensor]]:
        offset = vector.storage_offset()
        for parameter, shape, strides, start in self._forms:
            yield parameter, vector.as_strided(shape, strides, offset + start)


def _to_channels_last(module: nn.Module) -> None:
    """Not for a user's modules, whose calls of `view` may count on the usual order."""
    if not getattr(module, "as_written", False):
        for weight in module.parameters(recurse=False):
            if weight.ndim == 4:
                weight.data = weight.data.to(memory_format=torch.channels_last)
        for child in module.children():
            _to_channels_last(child)
