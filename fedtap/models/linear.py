"""Linear layers that use all of an AMD CPU's vector width.

torch gives matrix products to MKL, which leaves out AVX-512 on AMD, and convolutions to oneDNN,
which does not. A linear layer is a 1×1 convolution.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

FEWEST_ROWS = 128
"""With fewer, rearranging the weights costs more than oneDNN saves."""


def fast_linear_layers(wanted: bool) -> AbstractContextManager:
    """Inside, on the CPUs where it helps, linear layers are computed so. No module is changed."""
    return _Convolving() if wanted and mkl_holds_back() else nullcontext()


@cache
def mkl_holds_back() -> bool:
    info = Path("/proc/cpuinfo")
    is_wide = (
        torch.backends.mkl.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )
    return is_wide and info.exists() and "AuthenticAMD" in info.read_text()


class _Convolving(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return (_linear if function is F.linear else function)(*args, **kwargs or {})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows, is_plain = input.shape[:-1].numel(), weight.ndim == 2 and weight.dtype == torch.float32
    if rows < FEWEST_ROWS or not (input.is_cpu and is_plain) or torch.is_autocast_enabled("cpu"):
        return F.linear(input, weight, bias)
    image = input.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)
    kernel = weight.reshape(len(weight), 1, 1, -1).permute(0, 3, 1, 2)
    # Dilating one tap changes nothing, but without it torch would use MKL again.
    output = F.conv2d(image, kernel, bias, dilation=2)
    return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], len(weight))
