"""Encoders turn normalised images into feature maps, finest first."""

from itertools import pairwise

from torch import Tensor, nn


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


def _layer(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.GroupNorm(8, outputs),
        nn.ReLU(inplace=True),
    )
