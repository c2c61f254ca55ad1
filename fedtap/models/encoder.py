"""Encoders turn normalised images into feature maps, finest first."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from fedtap.errors import InputError


class Encoder(nn.Module):
    channels: list[int]
    strides: list[int]


class SmallEncoder(Encoder):
    """Six convolutions with 0.29M weights, for training from scratch on a CPU."""

    def __init__(self) -> None:
        super().__init__()
        self.channels, self.strides = [16, 32, 64, 128], [1, 2, 4, 8]
        self.stages = nn.ModuleList([_layer(3, self.channels[0], stride=1)])
        for narrow, wide in pairwise(self.channels):
            layers = [_layer(narrow, wide, stride=2)]
            if wide >= 64:
                layers.append(_layer(wide, wide, stride=1))
            self.stages.append(nn.Sequential(*layers))

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [images]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class LeNet(Encoder):
    """Two 5×5 convolutions and two linear layers (LeCun et al., 1998). Its one map is 1×1."""

    def __init__(self, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        height, width = (((side - 4) // 2 - 4) // 2 for side in size)
        if min(height, width) < 1:
            raise InputError(f"data.size={list(size)}: LeNet needs at least 16×16 pixels")
        self.channels, self.strides = [84], [max(size)]
        self.read = slice(None) if channels == 3 else slice(1, 2)
        # ReLU commutes with max pooling, and has a quarter of the work after it.
        self.layers = nn.Sequential(
            *(nn.Conv2d(channels, 6, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(16 * height * width, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        read = images[:, self.read].contiguous(memory_format=torch.channels_last)
        return [self.layers(read)[..., None, None]]


def _layer(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.GroupNorm(8, outputs),
        nn.ReLU(inplace=True),
    )
