from dataclasses import replace
from itertools import product

import numpy as np
import optuna
import pytest
from scipy import stats

from fedtap import analysis

A, B, C = "method.a", "method.b", "method.c"
GRID = [{A: a, B: b} for a, b in product((0, 0.5, 1), (0, 1))]
CENTRE = {A: 0.5, B: 0.5, C: 0.5}
ONE_AT_A_TIME = [CENTRE, *(CENTRE | {key: value} for key in CENTRE for value in (0, 1))]
TRIALS = 30


def planted(point):
    """Only `a` matters: by 3 over its range, and not along a parabola."""
    return 3 * point[A] ** 3


def draw(points, rng, truth, seeds=3):
    """Points × seeds. Seeds differ by about 1, and runs by a further 0.4."""
    means = np.array([[60 + truth(point)] for point in points])
    return means + rng.normal(0, 1, seeds) + rng.normal(0, 0.4, (len(points), seeds))


def random_search(rng, truth):
    points = [{A: rng.random(), B: rng.random(), C: int(rng.integers(3))} for _ in range(24)]
    return points, draw(points, rng, truth)


def optuna_search(rng, truth):
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)))
    search, scores = optuna.create_study(direction="maximize", sampler=sampler), []
    offsets = rng.normal(60, 1, 3)
    for _ in range(24):
        trial = search.ask()
        point = {key: trial.suggest_float(key, 0, 1) for key in (A, B)}
        scores.append(rng.normal(offsets + truth(point), 0.4))
        search.tell(trial, scores[-1].mean())
    return [trial.params for trial in search.trials], np.array(scores)


DESIGNS = {
    "grid": lambda rng, truth: (GRID, draw(GRID, rng, truth)),
    "one-at-a-time": lambda rng, truth: (ONE_AT_A_TIME, draw(ONE_AT_A_TIME, rng, truth)),
    "random": random_search,
    "optuna": optuna_search,
}


@pytest.fixture(scope="module")
def sweep(made_up):
    def make(points, scores):
        cells = np.ndenumerate(np.array(scores, float))
        return made_up(
            *(
                {"set": points[point], "seed": seed, "holdout_score": score}
                for (point, seed), score in cells
                if not np.isnan(score)
            )
        )

    return make


@pytest.fixture(scope="module")
def judge(sweep):
    return lambda points, scores: analysis.sensitivity(sweep(points, scores)).set_index("key")


def test_two_values_are_a_paired_t_test(judge):
    scores = [[60, 70, 50, 55], [61, 72, 51.5, 55.5]]
    row = judge([{A: 1}, {A: 2}], scores).loc[A]
    expected = stats.ttest_rel(scores[1], scores[0])
    assert (row["worst"], row["best"], row["effect"]) == ("1", "2", 1.25)
    assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval())
    assert row["p"] == pytest.approx(expected.pvalue)
    assert row["noise"] == pytest.approx(np.var(scores, axis=1, ddof=1).mean() ** 0.5)
    assert row["verdict"] == "small"


def test_three_values_share_one_error_and_three_chances(judge):
    row = judge([{A: 1}, {A: 2}, {A: 3}], [[1, 3], [3, 3], [11, 15]]).loc[A]
    mean_square = 4 / 2  # the residuals are 0, 0, 1, −1, −1, 1
    margin = stats.t.isf(0.025 / 3, 2) * (2 * mean_square / 2) ** 0.5
    assert (row["effect"], row["high"]) == pytest.approx((11, 11 + margin))


@pytest.mark.parametrize("design", DESIGNS)
def test_a_planted_effect_is_found_and_its_idle_neighbour_is_not(judge, design):
    rng = np.random.default_rng(0)
    tables = [judge(*DESIGNS[design](rng, planted)) for _ in range(TRIALS)]
    assert sum(table["low"][A] > 0 for table in tables) >= 0.8 * TRIALS
    least = 2 if design in ("random", "optuna") else 2.8  # samples fall short of the range's ends
    assert least < np.mean([table["effect"][A] for table in tables]) < 3.2
    assert sum(table["low"][B] > 0 for table in tables) <= stats.binom.isf(0.01, TRIALS, 0.05)


@pytest.mark.parametrize("design", DESIGNS)
def test_noise_alone_is_rarely_called_an_effect(judge, design):
    rng = np.random.default_rng(1)
    tables = [judge(*DESIGNS[design](rng, lambda _: 0)) for _ in range(TRIALS)]
    alarms = np.concatenate([table["low"] > 0 for table in tables])
    assert alarms.sum() <= stats.binom.isf(0.01, len(alarms), 0.05)


def test_more_seeds_agree_with_the_power_of_the_t_test(judge):
    row = judge([{A: 1}, {A: 2}], [[60, 61, 62], [61, 60, 62.3]]).loc[A]
    spread = np.std([1, -1, 0.3], ddof=1)

    def power(n):
        return stats.nct.sf(stats.t.isf(0.025, n - 1), n - 1, row["noise"] / spread * n**0.5)

    assert row["verdict"] == "unsettled"
    assert power(3 + row["more_seeds"] - 1) < 0.8 <= power(3 + row["more_seeds"])


def test_verdicts_at_the_edges(judge):
    two = [{A: 1}, {A: 2}]
    assert judge(two, [[60, 62], [60, 62]])["verdict"][A] == "negligible"
    assert judge(two, [[60, 62], [70, 72]])["verdict"][A] == "matters"
    lone = judge(two, [[60], [70]]).loc[A]
    assert (lone["verdict"], lone["effect"], np.isnan(lone["high"])) == ("one seed", 10, True)
    tied = judge([{A: 1, B: 1}, {A: 2, B: 2}], [[60, 62], [70, 72]])
    assert set(tied["verdict"]) == {"confounded"}


def test_a_missing_run_does_not_bias_a_grid(judge):
    scores = np.array([[2 * p[A] + 30 * p[B] + 9 * seed for seed in range(3)] for p in GRID], float)
    scores[-1, -1] = np.nan
    assert judge(GRID, scores)["effect"].to_dict() == pytest.approx({A: 2, B: 30})


def test_a_fit_recovers_a_peak_between_the_ends(judge):
    rng = np.random.default_rng(0)
    points = [{A: a, B: rng.random()} for a in np.linspace(0, 1, 21)]
    scores = [[seed + 8 * p[A] * (1 - p[A]) + 5 * p[B] for seed in range(2)] for p in points]
    row = judge(points, scores).loc[A]
    assert (row["design"], row["best"], row["effect"]) == ("fitted", "0.5", pytest.approx(2, 0.01))


def test_the_test_score_plays_no_part(sweep):
    results = sweep(GRID, draw(GRID, np.random.default_rng(0), planted))
    other = replace(results, runs=results.runs.assign(score=-results.runs["holdout_score"]))
    assert analysis.sensitivity(other).equals(analysis.sensitivity(results))


def test_other_code_is_not_a_value_of_the_key(made_up):
    results = made_up(
        *(
            {"set": {A: a}, "seed": seed, "holdout_score": 9.0 * a, "code_fingerprint": str(a) * 8}
            for a, seed in product((1, 2), (0, 1))
        )
    )
    assert analysis.sensitivity(results).empty
