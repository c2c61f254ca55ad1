import numpy as np
import pytest

from fedtap.data.drift import Drift, Shift
from fedtap.data.partition import dirichlet_shares, equal_shares, hold_out
from fedtap.data.shard import Shard

IMAGES = np.arange(100, 300)
CLASSES = IMAGES % 4


def shard(client=0, **drift):
    return Shard(IMAGES, CLASSES, Drift(**drift), seed=0, client=client, rounds=10)


def test_the_hold_out_is_a_tenth_and_apart_from_training():
    training, held = hold_out(795, 0.1)
    assert len(held) == 80 and sorted([*training, *held]) == list(range(795))
    assert len(hold_out(795, 0)[1]) == 0


def test_copies_are_held_out_together():
    pictures = np.arange(300) % 100
    training, held = hold_out(300, 0.1, pictures)
    assert (len(training), len(held)) == (270, 30)
    assert not set(pictures[training]) & set(pictures[held])


@pytest.mark.parametrize("seed", range(10))
def test_shares_are_disjoint_complete_and_never_empty(seed):
    clients = 3 + 4 * seed
    equal = equal_shares(IMAGES, clients, seed)
    assert np.ptp([len(share) for share in equal]) <= 1
    for shares in (equal, dirichlet_shares(IMAGES, CLASSES, clients, 0.05, seed)):
        assert len(shares) == clients and all(map(len, shares))
        assert sorted(np.concatenate(shares)) == list(IMAGES)


def test_a_smaller_alpha_concentrates_each_class():
    def concentration(alpha):
        shares = dirichlet_shares(IMAGES, CLASSES, 5, alpha, 0)
        return np.mean(np.max([np.bincount(s % 4, minlength=4) for s in shares], axis=0)) / 50

    assert concentration(0.02) > 0.8 and concentration(1000) < 0.25


def test_each_round_draws_anew_unless_resampling_is_off():
    assert len(set(shard().draw(1, 50))) == 50
    assert set(shard().draw(1, 50)) != set(shard().draw(2, 50))
    first, second = (shard(resample=False).draw(round, 50) for round in (1, 2))
    assert set(first) == set(second) and list(first) != list(second)


def test_a_small_pool_is_used_evenly():
    counts = np.unique(shard().draw(1, 500), return_counts=True)[1]
    assert len(counts) == 200 and set(counts) == {2, 3}


def test_a_shift_is_gradual_or_sudden():
    assert [Shift(strength=0.8, start=2, end=5).level(r, 6) for r in range(1, 7)] == pytest.approx(
        [0, 0.2, 0.4, 0.6, 0.8, 0.8]
    )
    assert [Shift(start=3, end=3).level(r, 4) for r in range(1, 5)] == [0, 0, 1, 1]


def test_class_proportions_drift_along_a_line_of_the_clients_own():
    def proportions(round, client=0):
        drawn = shard(client, classes=Shift(start=3)).draw(round, 20_000)
        return np.bincount(drawn % 4, minlength=4) / 20_000

    assert proportions(2) == pytest.approx([0.25] * 4)
    assert proportions(10).max() > 0.45
    assert proportions(6) == pytest.approx((0.25 + proportions(10)) / 2, abs=0.02)
    assert proportions(10, client=1) != pytest.approx(proportions(10), abs=0.05)


def test_a_faint_class_drift_changes_nothing_else():
    assert list(shard(classes=Shift(strength=1e-9)).draw(10, 200)) == list(shard().draw(10, 200))
