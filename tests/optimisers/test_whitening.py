import numpy as np
import pytest
import torch
from torch import nn

from fedtap.models.flat import FlatWeights
from fedtap.optimisers.whitening import whiten


def whitened(matrix, power):
    result = torch.as_tensor(matrix).float().clone()
    whiten(result, power)
    return result


def test_whitening_by_hand():
    # The singular values 16 and 9 become 4 and 3, and are scaled back from 5 to √337.
    expected = torch.tensor([[0, 4.0, 0], [-3, 0, 0]]) * 337**0.5 / 5
    torch.testing.assert_close(whitened([[0, 16, 0], [-9, 0, 0]], 0.5), expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize("power", [0, 0.3, 1])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize("shape", [(5, 40), (40, 5)])
def test_it_agrees_with_numpy_s_singular_value_decomposition(shape, scale, power):
    matrix = np.random.default_rng(0).normal(size=shape)
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    expected = u * s**power @ vt * np.linalg.norm(s) / np.linalg.norm(s**power)
    np.testing.assert_allclose(whitened(scale * matrix, power) / scale, expected, atol=1e-3)


@pytest.mark.parametrize("scale", [0, 1])
def test_it_makes_no_direction_out_of_rounding(scale):
    rng = np.random.default_rng(0)
    matrix = scale * np.outer(rng.normal(size=30), rng.normal(size=50))
    np.testing.assert_allclose(whitened(matrix, 0), matrix, rtol=5e-3, atol=1e-4)


def test_a_convolution_is_a_row_per_output_and_a_bias_is_left_out():
    network = nn.ModuleDict({"first": nn.Linear(2, 2), "part": nn.Conv2d(3, 4, 2)})
    weights = FlatWeights(network)
    (matrix,) = weights.matrices("part", weights["part"])
    matrix.copy_(torch.arange(4.0)[:, None])
    assert network["part"].weight.sum((1, 2, 3)).tolist() == [0, 12, 24, 36]


@pytest.mark.parametrize("rank", [1, 16, 256])
def test_the_rows_of_dead_units_stay_zero(rank):
    rng = np.random.default_rng(rank)
    alive = rng.random(256) < 0.1
    matrix = rng.normal(size=(256, rank)) @ rng.normal(size=(rank, 512)) * alive[:, None]
    expected = np.zeros_like(matrix)
    expected[alive] = whitened(matrix[alive], 0.3)
    np.testing.assert_allclose(whitened(matrix, 0.3), expected, rtol=5e-3, atol=1e-2)
