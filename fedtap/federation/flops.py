"""Counts floating-point operations, on copies, so that neither numbers nor timings change."""

from collections.abc import Callable
from copy import copy, deepcopy

from fedtap.methods.base import Method
from fedtap.threads import in_this_thread


def count(work: Callable[[], object]) -> int:
    """Of convolutions, matrix products and attention, forward and backward, as torch counts."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode  # using it takes a second to import

    # torch has no formula for the CPU's fused attention, but has for its plain form.
    # Its counter sees no other thread.
    with sdpa_kernel(SDPBackend.MATH), in_this_thread(), FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def on_server(method: Method, step: Callable[[Method], object]) -> int:
    twin = copy(method)
    twin.state, twin.server_moments = deepcopy((method.state, method.server_moments))
    return count(lambda: step(twin))
