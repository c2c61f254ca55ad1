"""The paper's Eq. 3–15 on numbers small enough to work out by hand."""

from math import e, exp, log, sqrt

import numpy as np
import pytest
import torch

from fedtap.methods.fedtap import apa, pga, tpl
from fedtap.methods.fedtap.pool import Pool
from fedtap.methods.fedtap.projection import CountSketch, Cumulative, Dense, Fitted, mixture
from fedtap.methods.fedtap.settings import FedTAPSettings, LiteralFedTAPSettings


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
    projected = Dense([torch.tensor([1.0, 2, 2])], matrix).projected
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
    r = pga.represent(pga.attend(EAST, COMPASS, PRINTED), COMPASS, "full")
    assert close(r, [[(e - 1 / e) / TOTAL, 1 / TOTAL]])


def test_eq_6_and_9_map_back_by_the_transpose():
    dense = Dense([torch.ones(3)], torch.tensor([[1.0, 0, 1], [0, 2, 0]]))
    assert close(dense.back(rows([0.5, 0.25]), EAST, EAST)[0], [0.5, 0.5, 0.5])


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
    assert close(pga.represent(attention, COMPASS, "selective"), [[e / (e + 1), 1 / (e + 1)]])


def test_eq_10_diversity():
    assert close(tpl.diversity(rows([1, 0], [0.6, 0.8])), 2 * 0.6**2)


def test_eq_11_entropy():
    assert close(tpl.entropy(rows([0.5, 0.5, 0], [0.25, 0.25, 0.5])), log(2) + 1.5 * log(2))


def test_eq_12_as_printed_and_as_completed():
    a, b = e / (e + 1), 1 / (e + 1)
    printed = a * log(a) + b * log(b)
    assert close(tpl.loss(EAST, COMPASS, PRINTED), 2 + printed)
    completed = FedTAPSettings(temperature=1)
    assert close(tpl.loss(EAST, COMPASS, completed), 2 - printed - 2 * a / sqrt(a * a + b * b))


def test_a_step_of_alignment_turns_a_prototype_toward_its_client():
    # The gradient of −2·cos(p, z) at p = (1, 0), z = (0.6, 0.8) is (0, −1.6).
    learned, change = tpl.learn(rows([3, 4]), EAST, FedTAPSettings(tpl_steps=1))
    assert close(learned, np.array([[1, 0.08]]) / sqrt(1 + 0.08**2))
    assert not change.any()


def test_dense_projections_descend_as_plain_autograd_would():
    torch.manual_seed(0)
    updates, matrix = torch.randn(3, 7), torch.randn(4, 7)
    prototypes = pga.normalise(torch.randn(5, 4).double())
    dense = Dense(list(updates), matrix.clone())
    learned, change = tpl.learn(dense.projected, prototypes, PRINTED, dense.gram())
    dense.train(change)

    start, matrix = matrix, matrix.double()
    for _ in range(10):
        inputs = matrix.requires_grad_(), prototypes.requires_grad_()
        loss = tpl.loss(pga.normalise(updates.double() @ matrix.T), prototypes, PRINTED)
        by_matrix, by_prototypes = torch.autograd.grad(loss, inputs)
        matrix = (matrix - 0.05 * by_matrix).detach()
        prototypes = pga.normalise(prototypes - 0.05 * by_prototypes).detach()
    assert close(learned, prototypes) and close(dense.matrix, matrix)
    assert not close(dense.matrix, start)


def test_eq_13_and_14_average_the_unrepresented():
    z = rows([1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0])
    new = apa.addition(z, rows([0.8, 0.6, 0]), 0.7, epsilon=rows([0.5, 0, 0]))
    assert close(new, [[1 / sqrt(3)] * 3])  # (0, ½, ½) + ε


def test_eq_13_adds_nothing_when_all_are_represented():
    assert len(apa.addition(EAST, rows([0.6, 0.8]), 0.6, epsilon=rows([0, 0]))) == 0


def test_eq_15_prunes_only_the_little_used_and_isolated():
    # Six pairs have cosine 1 and four −1, so μ − σ = 0.2 − 0.98; with one fewer alike, 0 − 1.
    usage = apa.usage(rows([0.3, 0.3, 0.1, 0.2, 0.1], [0.2, 0.2, 0.1, 0.3, 0.2]))
    assert close(usage, [0.25, 0.25, 0.1, 0.25, 0.15])
    alike_but_one = rows([1, 0], [1, 0], [1, 0], [1, 0], [-1, 0])
    assert apa.obsolete(alike_but_one, usage).tolist() == [False, False, False, False, True]
    assert not apa.obsolete(alike_but_one, rows(0.2, 0.2, 0.2, 0.1, 0.3)).any()
    assert not apa.obsolete(alike_but_one[1:], rows(0.3, 0.3, 0.3, 0.1)).any()


def test_an_idle_prototype_goes_after_patience_and_ids_are_not_reused():
    settings, rng = FedTAPSettings(M=2, d=2), np.random.default_rng(0)
    pool, both = Pool.empty(2), rows([1, 0], [0, 1])
    pool.grow(both, 1, rng, settings)
    sizes = []
    for round in (2, 3, 4):
        pool.prune(pga.attend(EAST, pool.vectors, settings), [0], round, 3, settings)
        sizes.append(len(pool.ids))
    assert sizes == [2, 2, 1]
    pool.grow(-both[1:], 5, rng, settings)
    assert pool.ids[-1] == 2


def test_first_prototypes_go_in_farthest_point_order_and_cycle():
    z = rows([0.8, 0.6], [-1, 0], [1, 0])
    first = apa.initial(z, direction=EAST, epsilon=torch.zeros(4, 2))
    assert close(first, [[1, 0], [-1, 0], [0.8, 0.6], [1, 0]])


@pytest.mark.parametrize(("size", "norm"), [("small", 0.1), ("unit", 16)])
def test_noise(size, norm):
    noise = apa.noise(np.random.default_rng(0), 50, 256, size)
    assert noise.norm(dim=1).mean() == pytest.approx(norm, rel=0.02)


def test_the_cumulative_way_back_mixes_the_trained_weights_of_kin_alone():
    updates = [torch.tensor(u) for u in ([1.0, 0, 0], [0.0, 2, 0], [0.0, 0, 3])]
    moved = [torch.tensor(m) for m in ([10.0, 0, 0], [6.0, 8, 0], [1.0, 0, 9])]
    projection = Cumulative(updates, moved, lambda m: torch.stack(m).double(), kin=0.2)
    # The cosines are 0.6, and 0.11 and 0.07 to the third.
    z = projection.projected / projection.projected.norm(dim=1, keepdim=True)
    steps = projection.back(z, z, torch.eye(3).double())
    # The first goes from (9, 0, 0) to 5/8·(10, 0, 0) + 3/8·(6, 8, 0).
    assert close(torch.stack(steps), [[-0.5, 3, 0], [1.5, -1, 0], [0, 0, 3]])
    projection.follow(steps, replacing=True)
    assert close(torch.stack(moved), [[8.5, 3, 0], [7.5, 5, 0], [1, 0, 9]])


def test_the_fitted_way_back_is_a_ridge_solution_cut_at_zero():
    # (ZZᵀ + 0.1·I) = [[1.1, 0.6], [0.6, 1.1]], whose inverse is [[1.1, −0.6], [−0.6, 1.1]]/0.85.
    z, fallback = rows([1, 0], [0.6, 0.8]), rows([0.5, 0.5])
    weights = mixture(rows([1, 0], [0, 1], [-1, 0]), z, 0.1, fallback)
    assert close(weights, [[0.74 / 0.8, 0.06 / 0.8], [0, 1], [0.5, 0.5]])
    fitted = Fitted([torch.tensor([8.0, 0]), torch.tensor([0.0, 80])], z, 0.1)
    assert close(fitted.back(EAST, z, fallback)[0], [7.4, 6])


def test_the_count_sketch_is_a_matrix_with_one_sign_per_column_that_keeps_angles():
    sketch = CountSketch(np.random.default_rng(0), 2000, 256)
    matrix = sketch(list(torch.eye(2000)))
    assert (matrix.abs().sum(1) == 1).all()
    updates = torch.from_numpy(np.random.default_rng(1).normal(0.5, size=(4, 2000))).float()
    z = sketch(list(updates))
    assert np.allclose(z, updates.double() @ matrix, atol=1e-4)
    assert (pga.cosines(z, z) - pga.cosines(updates, updates)).abs().max() < 0.2
