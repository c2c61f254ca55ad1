"""The task-conditioned decoder of FedTAP's §A.2.1."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedtap.models.settings import ModelSettings

TASK_VECTOR_LENGTH = 120
EMBEDDING_LAYERS = 8
SLOPE = 0.2


def task_vector(index: int, tasks: int) -> Tensor:
    """1×120: a block of ones at this task's place, scaled to a root mean square of one."""
    vector = torch.zeros(1, TASK_VECTOR_LENGTH)
    block = TASK_VECTOR_LENGTH // tasks
    vector[0, index * block : (index + 1) * block] = 1
    return vector / vector.square().mean().sqrt()


class Block(nn.Module):
    """Convolution, a norm, a scale and shift from the task embedding, LeakyReLU."""

    def __init__(self, inputs: int, outputs: int, settings: ModelSettings) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.modulation = nn.Linear(settings.embedding_width, 2 * outputs)
        self.groups = {"instance": outputs, "layer": 1, "none": 0}[settings.decoder_norm]

    def forward(self, x: Tensor, embedding: Tensor, planar: bool = False) -> Tensor:
        """`planar` leaves channels-last, in which normalising a large map is slow."""
        x = self.convolution(x)
        if planar:
            x = x.contiguous()
        scale, shift = self.modulation(embedding).chunk(2, dim=1)
        if self.groups and len(embedding) == 1:
            x = F.group_norm(x, self.groups, 1 + scale[0], shift[0])
        else:
            x = F.group_norm(x, self.groups) if self.groups else x
            x = x * (1 + scale[..., None, None]) + shift[..., None, None]
        return F.leaky_relu(x, SLOPE, inplace=True)


class Decoder(nn.Module):
    """One block per encoder map, coarsest first, then blocks without a skip down to stride 2."""

    def __init__(
        self, channels: Sequence[int], strides: Sequence[int], settings: ModelSettings
    ) -> None:
        super().__init__()
        self.embed, width = nn.Sequential(), settings.decoder_width
        for inputs, outputs in pairwise(
            [TASK_VECTOR_LENGTH, *[settings.embedding_width] * EMBEDDING_LAYERS]
        ):
            linear = nn.Linear(inputs, outputs)
            nn.init.kaiming_normal_(linear.weight, SLOPE)
            self.embed.extend([linear, nn.LeakyReLU(SLOPE)])

        stages = list(zip(channels, strides, strict=True))[::-1]
        while stages[-1][1] > 2:
            stages.append((0, stages[-1][1] // 2))
        self.blocks = nn.ModuleList()
        self.width = 0
        for skip, stride in stages:
            inputs, self.width = self.width + skip, width * min(max(stride // 2, 1), 8)
            self.blocks.append(Block(inputs, self.width, settings))

    def forward(self, features: Sequence[Tensor], embedding: Tensor) -> Tensor:
        """`embedding` has one row, or one per sample."""
        *skips, x = features
        first, *others = self.blocks
        x = first(x, embedding)
        for block in others:
            if skips:
                skip = skips.pop()
                x = torch.cat([_with_dense_gradient(resize(x, skip.shape[-2:])), skip], dim=1)
            else:
                x = resize(x, [2 * side for side in x.shape[-2:]])
            x = block(x, embedding, planar=block is others[-1])
        return x


class Head(nn.Conv2d):
    """A 1×1 convolution, computed as the matrix product that it is."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        assert self.bias is not None
        weight = self.weight.flatten(1).expand(len(x), -1, -1)
        return torch.baddbmm(self.bias[:, None], weight, x.flatten(2)).unflatten(2, x.shape[2:])


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    return x if x.shape[-2:] == tuple(size) else F.interpolate(x, tuple(size), mode="bilinear")


def _with_dense_gradient(x: Tensor) -> Tensor:
    """`cat` hands back a strided slice, on which upsampling's gradient is five times slower."""
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
    return x
