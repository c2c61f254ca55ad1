"""Ways to speed up `quick`'s forward and backward pass that fedtap does not take, on one core.

With glibc keeping freed memory, as in an actor:
MALLOC_MMAP_THRESHOLD_=1073741824 MALLOC_TRIM_THRESHOLD_=2147483648 python benchmarks/steps.py
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from statistics import median
from time import perf_counter
from timeit import timeit

import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state, vmap
from torch.fx.experimental.proxy_tensor import make_fx

from fedtap.config.layers import load_scenario
from fedtap.federation.planner import Planner
from fedtap.models.network import Network

Step = Callable[[], object]


def in_turn(networks: list[Network], images: Tensor) -> None:
    for network, batch in zip(networks, images, strict=True):
        network(batch).prediction.square().sum().backward()


def stacked(networks: list[Network], images: Tensor) -> Step:
    """In the planar layout, which suits `vmap` better than channels-last."""
    planar = [deepcopy(network).to(memory_format=torch.contiguous_format) for network in networks]
    state, images = stack_module_state(planar), images.contiguous()
    forward = vmap(lambda own, batch: functional_call(networks[0], own, batch).prediction)
    return lambda: forward(state, images).square().sum().backward()


def compiled(networks: list[Network], images: Tensor) -> Step:
    return partial(in_turn, [torch.compile(network) for network in networks], images)


def replayed(networks: list[Network], images: Tensor) -> Step:
    """The same kernels from a recording, without autograd or modules."""

    def gradients(weights: dict[str, Tensor], batch: Tensor) -> tuple[Tensor, ...]:
        loss = functional_call(networks[0], weights, batch).prediction.square().sum()
        return torch.autograd.grad(loss, list(weights.values()))

    weights = dict(networks[0].named_parameters())
    return torch.no_grad()(partial(make_fx(gradients)(weights, images[0]), weights, images[0]))


if __name__ == "__main__":
    torch.set_num_threads(1)
    problem = Planner().problem(load_scenario("quick", []))
    for way, count in ((stacked, 2), (stacked, 4), (stacked, 16), (replayed, 1), (compiled, 1)):
        networks = [
            problem.network("sal").to(memory_format=torch.channels_last) for _ in range(count)
        ]
        images = torch.randn(count, 4, 48, 48, 3).movedim(-1, 2)
        start = perf_counter()
        (step := way(networks, images))()
        first, plain = perf_counter() - start, partial(in_turn, networks, images)
        gain = median(timeit(plain, number=1) / timeit(step, number=1) for _ in range(30))
        print(
            f"{way.__name__}, {count} clients: {gain:.2f}× as fast, after {first:.1f} s", flush=True
        )
