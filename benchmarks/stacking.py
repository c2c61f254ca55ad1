"""Forward and backward of several `quick` clients, in turn and stacked into one step.

python benchmarks/stacking.py
"""

from functools import partial
from timeit import repeat

import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state, vmap

from fedtap.config.layers import load_scenario
from fedtap.federation.planner import Planner
from fedtap.models.network import Network


def in_turn(networks: list[Network], images: Tensor) -> None:
    for network, batch in zip(networks, images, strict=True):
        network(batch).prediction.square().sum().backward()


def stacked(network: Network, state: tuple[dict, dict], images: Tensor) -> None:
    forward = vmap(lambda own, batch: functional_call(network, own, batch).prediction)
    forward(state, images).square().sum().backward()


if __name__ == "__main__":
    torch.set_num_threads(1)
    setup = Planner().setup(load_scenario("quick", []))
    for count in (2, 4, 16):
        networks = [setup.network("sal") for _ in range(count)]
        state, images = stack_module_state(networks), torch.randn(count, 4, 3, 48, 48)
        networks = [network.to(memory_format=torch.channels_last) for network in networks]
        steps = partial(in_turn, networks, images), partial(stacked, networks[0], state, images)
        apart, together = (min(repeat(step, number=1, repeat=10)) / count for step in steps)
        print(f"{count} clients: {1e3 * apart:.1f} ms each in turn, {1e3 * together:.1f} stacked")
