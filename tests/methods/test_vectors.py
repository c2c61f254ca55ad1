from functools import partial

import torch

from fedtap import threads
from fedtap.federation import flops
from fedtap.methods import vectors
from fedtap.optimisers import whitening


def test_a_long_sum_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    rows = torch.randn(3, 10_001, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(vectors, "CACHED", 64)
    monkeypatch.setattr(vectors, "THREADED", 0)
    sums = []
    for count in (1, 4):
        monkeypatch.setattr(threads, "THREADS", count * torch.get_num_threads())
        sums.append(vectors.combine([0.5, -2, 0.25], list(rows)))
    assert torch.equal(*sums)
    torch.testing.assert_close(sums[0], torch.tensor([0.5, -2, 0.25]) @ rows)


def test_whitening_on_threads_equals_whitening_in_turn(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 4 * torch.get_num_threads())
    steps = list(torch.randn(6, 96, 200, generator=torch.Generator().manual_seed(0)))
    expected = [step.clone() for step in steps]
    for step in expected:
        whitening.whiten(step, 0.3)
    assert flops.count(partial(whitening.whiten_all, [step.clone() for step in steps], 0.3)) > 0
    whitening.whiten_all(steps, 0.3)
    torch.testing.assert_close(steps, expected, rtol=0, atol=0)
