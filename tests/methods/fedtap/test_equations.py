"""The paper's Eq. 3–15 on numbers small enough to work out by hand."""

from math import e, exp, log, sqrt

import numpy as np
import pytest
import torch

from fedtap.methods.fedtap import apa, literal_pool, pga, tpl
from fedtap.methods.fedtap.literal import Projection
from fedtap.methods.fedtap.settings import FedTAPSettings, LiteralFedTAPSettings
from fedtap.methods.fedtap.sketch import Sketch


def rows(*values):
    return torch.tensor(values, dtype=torch.float64)


def close(actual, expected):
    return np.allclose(np.asarray(actual), np.asarray(expected), atol=1e-6)


PRINTED = LiteralFedTAPSettings()
COMPASS = rows([1, 0], [0, 1], [-1, 0])
EAST = rows([1, 0])
TOTAL = e + 1 + 1 / e  # of the softmax over EAST's cosines with COMPASS: 1, 0 and −1


def test_eq_3_and_7_project_and_normalise():
    matrix = torch.tensor([[1.0, 0, 1], [0, 2, 0]])
    projected = Projection([torch.tensor([1.0, 2, 2])], matrix).projected
    assert close(projected, [[3, 4]])
    assert close(pga.normalise(projected), [[0.6, 0.8]])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("l1", [3 / 8, -4 / 8, 1 / 8]), ("min-max", [1, 0, 5 / 7]), ("none", [3, -4, 1])],
)
def test_table_10_normalisations(kind, expected):
    assert close(pga.normalise(rows([3, -4, 1], [0, 0, 0]), kind), [expected, [0, 0, 0]])


def test_eq_4_attention_is_a_softmax_of_cosines():
    attention = pga.attend(5 * EAST, 2 * COMPASS, PRINTED)
    assert close(attention.full, [[e / TOTAL, 1 / TOTAL, 1 / e / TOTAL]])


def test_the_default_divides_cosines_by_a_fifth():
    total = exp(5) + 1 + exp(-5)
    full = pga.attend(EAST, COMPASS, FedTAPSettings()).full
    assert close(full, [[exp(5) / total, 1 / total, exp(-5) / total]])


def test_eq_5_mixes_all_prototypes():
    r = pga.attend(EAST, COMPASS, PRINTED).weights("full") @ COMPASS
    assert close(r, [[(e - 1 / e) / TOTAL, 1 / TOTAL]])


def test_eq_6_and_9_map_back_by_the_transpose():
    dense = Projection([torch.ones(3)], torch.tensor([[1.0, 0, 1], [0, 2, 0]]))
    assert close(dense.back(rows([0.5, 0.25]))[0], [0.5, 0.5, 0.5])


@pytest.mark.parametrize(
    ("tau_k", "expected"),
    [(0.4, [0, 1, 0, 0]), (0.5, [0, 1, 0, 0]), (0.51, [0, 1, 0, 1]), (0.8, [1, 1, 0, 1])],
)
def test_eq_8_takes_the_fewest_that_reach_tau(tau_k, expected):
    assert pga.select(rows([0.1875, 0.5, 0.0625, 0.25]), tau_k).tolist() == [expected]


def test_table_13_takes_a_fixed_number():
    assert pga.select(rows([0.2, 0.7, 0.1]), 0.5, top_k=2).tolist() == [[True, True, False]]


def test_eq_9_renormalises_over_the_subset():
    attention = pga.attend(EAST, COMPASS, PRINTED)  # 0.665 < 0.7 ≤ 0.665 + 0.245
    assert close(attention.sparse, [[e / (e + 1), 1 / (e + 1), 0]])
    assert close(attention.weights("selective") @ COMPASS, [[e / (e + 1), 1 / (e + 1)]])


def test_eq_10_diversity():
    assert close(tpl.diversity(rows([1, 0], [0.6, 0.8])), 2 * 0.6**2)


def test_eq_11_entropy():
    assert close(tpl.entropy(rows([0.5, 0.5, 0], [0.25, 0.25, 0.5])), log(2) + 1.5 * log(2))


def test_eq_12_as_printed_and_as_completed():
    a, b = e / (e + 1), 1 / (e + 1)
    printed = a * log(a) + b * log(b)
    assert close(tpl.loss(EAST, COMPASS, PRINTED, sparsity=-1), 2 + printed)
    assert close(tpl.loss(EAST, COMPASS, FedTAPSettings(temperature=1), sparsity=1), 2 - printed)


def test_a_step_of_diversity_turns_two_prototypes_apart():
    # The gradient of 2·cos² at p = (1, 0), beside q = (0.6, 0.8), is 4·0.6·(0, 0.8).
    settings = FedTAPSettings(sparsity_loss=False)
    learned = tpl.descend(EAST, rows([1, 0], [0.6, 0.8]), settings, sparsity=1)
    assert close(learned[0], np.array([1, -0.096]) / sqrt(1 + 0.096**2))


def test_dense_projections_descend_as_plain_autograd_would():
    torch.manual_seed(0)
    updates, matrix = torch.randn(3, 7), torch.randn(4, 7)
    prototypes = pga.normalise(torch.randn(5, 4).double())
    dense = Projection(list(updates), matrix.clone())
    learned = dense.learn(prototypes, PRINTED)

    start, matrix = matrix, matrix.double()
    for _ in range(10):
        inputs = matrix.requires_grad_(), prototypes.requires_grad_()
        loss = tpl.loss(pga.normalise(updates.double() @ matrix.T), prototypes, PRINTED, -1)
        by_matrix, by_prototypes = torch.autograd.grad(loss, inputs)
        matrix = (matrix - 0.05 * by_matrix).detach()
        prototypes = pga.normalise(prototypes - 0.05 * by_prototypes).detach()
    assert close(learned, prototypes) and close(dense.matrix, matrix)
    assert not close(dense.matrix, start)


def test_eq_13_and_14_average_the_unrepresented():
    z = rows([1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0])
    new = literal_pool.addition(z, rows([0.8, 0.6, 0]), 0.7, epsilon=rows([0.5, 0, 0]))
    assert close(new, [[1 / sqrt(3)] * 3])  # (0, ½, ½) + ε


def test_eq_13_adds_nothing_when_all_are_represented():
    assert len(literal_pool.addition(EAST, rows([0.6, 0.8]), 0.6, epsilon=rows([0, 0]))) == 0


def test_eq_15_prunes_only_the_little_used_and_isolated():
    # Six pairs have cosine 1 and four −1, so μ − σ = 0.2 − 0.98; with one fewer alike, 0 − 1.
    usage = apa.usage(rows([0.3, 0.3, 0.1, 0.2, 0.1], [0.2, 0.2, 0.1, 0.3, 0.2]))
    assert close(usage, [0.25, 0.25, 0.1, 0.25, 0.15])
    alike_but_one = rows([1, 0], [1, 0], [1, 0], [1, 0], [-1, 0])
    assert literal_pool.obsolete(alike_but_one, usage).tolist() == [
        False,
        False,
        False,
        False,
        True,
    ]
    assert not literal_pool.obsolete(alike_but_one, rows(0.2, 0.2, 0.2, 0.1, 0.3)).any()
    assert not literal_pool.obsolete(alike_but_one[1:], rows(0.3, 0.3, 0.3, 0.1)).any()


def test_first_prototypes_go_in_farthest_point_order_and_cycle():
    z = rows([0.8, 0.6], [-1, 0], [1, 0])
    first = literal_pool.initial(z, direction=EAST, epsilon=torch.zeros(4, 2))
    assert close(first, [[1, 0], [-1, 0], [0.8, 0.6], [1, 0]])


def test_clusters_gather_around_the_farthest_points():
    z = rows([1, 0], [0.8, 0.6], [0, 1], [-1, 0], [-0.8, -0.6])
    assert sorted(apa.clusters(z, 3)) == [[0, 1], [2], [3, 4]]
    assert apa.clusters(z, 1) == [[0, 1, 2, 3, 4]]
    assert sorted(apa.clusters(z, 99)) == [[0], [1], [2], [3], [4]]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(0.81, [[0], [1], [2]]), (0.32, [[0, 2], [1]]), (0.31, [[0, 1, 2]])],
)
def test_the_most_alike_merge_first_and_then_count_as_their_sum(threshold, expected):
    # The cosines are 0.8, 0.6 and 0. That of (1.8, 0.6) with (0, 1) is 0.316.
    assert apa.merged([[0], [1], [2]], rows([1, 0], [0, 1], [0.8, 0.6]), threshold) == expected


def test_the_sketch_is_a_matrix_with_one_sign_per_column_that_keeps_angles():
    sketch = Sketch(np.random.default_rng(0), [slice(0, 1500), slice(1500, 2000)], 256)
    matrix = sketch(list(torch.eye(2000)))
    assert (matrix.abs().sum(1) == 1).all()
    updates = torch.from_numpy(np.random.default_rng(1).normal(0.5, size=(4, 2000))).float()
    z = sketch(list(updates))
    assert np.allclose(z, updates.double() @ matrix, atol=1e-4)
    assert (pga.cosines(z, z) - pga.cosines(updates, updates)).abs().max() < 0.2


def test_a_large_tensor_does_not_drown_a_small_one_in_the_sketch():
    sketch = Sketch(np.random.default_rng(0), [slice(0, 4096), slice(4096, 404_096)], 1024)
    updates = torch.randn(2, 404_096, generator=torch.Generator().manual_seed(0))
    updates[1, :4096] = updates[0, :4096]
    z = sketch(list(updates))
    assert pga.cosines(z, z)[0, 1] == pytest.approx(0.5, abs=0.1)  # the updates' own is 0.01
