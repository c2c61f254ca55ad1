"""Linear layers that use all of an AMD CPU's vector width.

torch gives matrix products to MKL, which leaves out AVX-512 on AMD, and convolutions to oneDNN,
which does not. A linear layer is a 1×1 convolution.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FEWEST_ROWS = 128
"""With fewer, rearranging the weights costs more than oneDNN saves."""


class ConvolvedLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        rows = x.numel() // self.in_features
        if not x.is_cpu or rows < FEWEST_ROWS or torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        image = x.reshape(1, rows, 1, self.in_features).permute(0, 3, 1, 2)
        kernel = self.weight.view(self.out_features, 1, 1, self.in_features).permute(0, 3, 1, 2)
        # Dilating one tap changes nothing, but without it torch would use MKL again.
        output = F.conv2d(image, kernel, self.bias, dilation=2)
        return output.permute(0, 2, 3, 1).reshape(*x.shape[:-1], self.out_features)


def mkl_holds_back() -> bool:
    info = Path("/proc/cpuinfo")
    is_wide = (
        torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )
    return is_wide and info.exists() and "AuthenticAMD" in info.read_text()


def speed_up_linear_layers(model: nn.Module) -> None:
    """In place, on the CPUs where it helps. Weights and their names stay."""
    if mkl_holds_back():
        _recast(model, nn.Linear, ConvolvedLinear)


def restore_linear_layers(model: nn.Module) -> None:
    """torch's tools for scripting, export and quantisation know only the plain kind."""
    _recast(model, ConvolvedLinear, nn.Linear)


def _recast(model: nn.Module, old: type, new: type) -> None:
    for module in model.modules():
        if type(module) is old:
            module.__class__ = new
