"""Data-free synthesis: LANDER's generator, fed a grid of anchors instead of one."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

COARSEST = 4
"""The side of the smallest map."""
NOISY_WIDTH = 256
WIDTHS = (16, 16, 32, 64, 128)
"""Channels at the image's size, at half of it, and so on."""
RATE, BETAS = 0.002, (0.5, 0.999)


class Generator(nn.Module):
    """Batch norm, a noisy linear layer and upsampling convolutions, to images in [0, 1]."""

    def __init__(self, code_width: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.normalise = nn.BatchNorm2d(code_width)
        self.noisy = nn.Conv2d(code_width, NOISY_WIDTH, 1)
        self.body, inputs = nn.Sequential(), NOISY_WIDTH
        for level, outputs in reversed(list(enumerate(WIDTHS))):
            height, width = (math.ceil(side / 2**level) for side in size)
            if level == 0 or min(height, width) >= COARSEST:
                convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
                self.body.extend([nn.Upsample((height, width)), convolution])
                self.body.extend([nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, inplace=True)])
                inputs = outputs
        self.body.extend([nn.Conv2d(inputs, 3, 3, padding=1), nn.Sigmoid()])
        self.to(memory_format=torch.channels_last)

    def forward(self, codes: Tensor) -> Tensor:
        """B×code_width×h×w → B×3×H×W."""
        return self.body(self.noisy(self.normalise(codes)))

    def synthesise(self, codes: Tensor, loss: Callable[[Tensor], Tensor], steps: int) -> Tensor:
        """Redraw the noisy layer, and `fit`."""
        nn.init.normal_(self.noisy.weight)
        return self.fit(codes, loss, steps)

    @torch.enable_grad()
    def fit(
        self, codes: Tensor, loss: Callable[[Tensor], Tensor], steps: int, code_rate: float = 0
    ) -> Tensor:
        """Train on this one batch, whose codes learn too at `code_rate`; return its best images."""
        optimiser = torch.optim.Adam(self.parameters(), RATE, BETAS, fused=True)
        if code_rate:
            optimiser.add_param_group({"params": [codes.requires_grad_()], "lr": code_rate})
        best, lowest = None, math.inf
        for _ in range(steps):
            images = self(codes)
            value = loss(images)
            if value < lowest:
                best, lowest = images.detach(), value.item()
            optimiser.zero_grad()
            value.backward()
            optimiser.step()
        if best is None:
            raise FloatingPointError("the generator's loss is not finite; try a lower train.lr")
        return best


def moments(maps: Sequence[Tensor]) -> Tensor:
    """2×channels: the mean and the variance of every channel, map after map."""
    found = []
    for map_ in maps:
        pixels = map_.float().movedim(1, -1).flatten(0, -2)
        mean = pixels.mean(dim=0)
        found.append(torch.stack([mean, (pixels - mean).square().mean(dim=0)]))
    return torch.cat(found, dim=1)


def statistics_loss(maps: Sequence[Tensor], stored: Tensor) -> Tensor:
    """L_stat: Σ over the maps of ‖μ − μ_stored‖ + ‖σ² − σ²_stored‖."""
    gaps = (moments(maps) - stored).split([map_.shape[1] for map_ in maps], dim=1)
    return torch.stack([gap.norm(dim=1) for gap in gaps]).sum()
