"""Searches, with made-up outcomes in place of training."""

import json

import pytest
from optuna.trial import TrialState

from fedtap import InputError
from fedtap.commands.sweep import make_search
from fedtap.config.files import bundled
from fedtap.config.layers import load_scenario
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.record import run_row
from fedtap.results.notes import begun, note_begun
from fedtap.results.store import Store
from fedtap.sweeps.space import load_space, rungs

PLANNER = Planner()
OPTUNA = """
search: optuna
samples: 8
seeds: [0, 1]
space: {method.tau_k: {low: 0.1, high: 0.9}, method.M: {low: 2, high: 30}}
"""


@pytest.fixture
def search(tmp_path, tiny):
    def make(text, *overrides, stored=()):
        (tmp_path / "space.yaml").write_text(f"scenario: {tiny}\n{text}")
        space = load_space(tmp_path / "space.yaml", overrides)
        return make_search(space, PLANNER.plan, Device(), list(stored))

    return make


def work(search, most=1000, fails=lambda plan: False):
    """The hold-out peaks at τ_k = 0.6, where the test score is at its worst."""
    rows = []
    while len(rows) < most and (plan := search.next()):
        value = plan.config["seed"] - abs(plan.config["method"].get("tau_k", 0) - 0.6)
        done = run_row(plan, "done", holdout_score=value, score=-value)
        rows.append(run_row(plan, "failed") if fails(plan) else done)
        search.report(rows[-1])
    return rows


def points(rows):
    return [json.loads(row["point"]) for row in rows]


@pytest.mark.parametrize("name", bundled("tune space"))
def test_every_bundled_space_is_valid_and_has_a_hold_out(name):
    overrides = ["data.root=/data"] * name.startswith(("cifar", "nyud"))
    assert all(scenario.data.holdout == 0.1 for scenario in load_space(name, overrides).examples)


def test_settings_that_a_method_ignores_do_not_multiply_its_trials(search):
    rows = work(search("seeds: [3, 4]\nspace: {method.name: [fedtap, local], method.M: [2, 5]}"))
    assert [(row["method"], row.get("M"), row["seed"]) for row in rows] == [
        ("fedtap", 2, 3),
        ("fedtap", 2, 4),
        ("fedtap", 5, 3),
        ("fedtap", 5, 4),
        ("local", None, 3),
        ("local", None, 4),
    ]


def test_one_at_a_time_varies_each_key_around_the_scenario(search):
    rows = work(search("search: one-at-a-time\nspace: {method: {M: [5, 10], tau_k: [0.5, 0.7]}}"))
    assert [(row["M"], row["tau_k"]) for row in rows] == [(10, 0.7), (5, 0.7), (10, 0.5)]


def test_widening_runs_only_what_is_new(search):
    first = work(search("space: {method.M: [2, 5]}"))
    more = work(search("space: {method.M: [2, 3, 5]}", "seeds=[0,1]", stored=first))
    assert [(row["M"], row["seed"]) for row in more] == [(2, 1), (3, 0), (3, 1), (5, 1)]


def test_random_points_are_typed_by_their_key_and_more_samples_extend_them(search):
    text = "search: random\nsamples: 6\nspace:\n  method.M: {low: 2, high: 4}\n"
    text += "  train.lr: {low: 1e-4, high: 1, log: true}"
    first = work(search(text))
    assert {type(p["method.M"]) for p in points(first)} == {int}
    assert all(2 <= p["method.M"] <= 4 and 1e-4 < p["train.lr"] < 1 for p in points(first))
    assert len(work(search(text, "samples=8", stored=first))) == 2


def test_optuna_is_told_the_mean_over_seeds_and_homes_in_by_hold_out(search):
    guided = search(OPTUNA, "samples=20", "method.M=10")
    rows = work(guided)
    told = guided.study.get_trials(states=[TrialState.COMPLETE])
    assert len(rows) == 40 and len(told) == 20
    distances = [abs(trial.params["method.tau_k"] - 0.6) for trial in told]
    assert [trial.value for trial in told] == pytest.approx([0.5 - d for d in distances])
    assert sum(distances[-6:]) < sum(distances[:6]) / 2
    assert guided.best().point == guided.study.best_params


def test_a_point_fails_if_any_seed_does_and_never_wins(search):
    def fails(plan):
        return plan.config["seed"] == 0 and plan.config["method"]["tau_k"] > 0.4

    guided = search(OPTUNA)
    rows = work(guided, fails=fails)
    failed = sum(row["status"] == "failed" for row in rows)
    assert 0 < failed == len(guided.study.get_trials(states=[TrialState.FAIL]))
    assert guided.best().point["method.tau_k"] <= 0.4


@pytest.mark.parametrize("before", [3, 13])
def test_optunas_history_is_rebuilt_from_the_rows(search, before):
    first = work(search(OPTUNA), most=before)
    resumed = search(OPTUNA, stored=first)
    assert len(resumed.study.get_trials(states=[TrialState.COMPLETE])) == before // 2
    assert points(first + work(resumed)) == points(work(search(OPTUNA)))
    assert len(work(search(OPTUNA, "rounds=6", stored=first))) == 16


def test_optuna_takes_up_a_point_that_was_only_begun(search, tmp_path):
    guided = search(OPTUNA, "seeds=[0]")
    rows = work(guided, most=6)
    lost, finished = guided.next(), work(guided, most=1)
    note_begun(Store(tmp_path), lost.run_id, lost.point)
    resumed = search(OPTUNA, "seeds=[0]", stored=rows + finished + begun(Store(tmp_path)))
    assert [row["run_id"] for row in work(resumed)] == [lost.run_id]


def test_optuna_passes_over_values_that_clash(search):
    text = "search: optuna\nsamples: 9\nspace:\n  train.batch_size: [2, 8]\n"
    guided = search(
        text + "  train.samples_per_round: [8, 4]\n  method.tau_k: {low: 0.1, high: 0.9}"
    )
    assert len(work(guided)) == 9 and "it would take no step" in guided.impossible[0]


def test_optuna_ends_when_a_small_space_is_exhausted(search):
    guided = search(
        "search: optuna\nsamples: 9\nspace: {method.M: [2, 3], method.tpl: [true, false]}"
    )
    assert len(work(guided)) == guided.total == 4


def test_asha_compares_only_after_the_last_task_has_joined():
    assert rungs(load_scenario("quick")) == (35, 40, 45)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space: {method.m: [1]}", "method.m=1: unknown key. Did you mean M?"),
        ("space: {method.M: [5, 0]}", "method.M=0: input should be greater than 0"),
        ("space: {method.M: 5}", "space.method.M=5: expected values, as [5, 10]"),
        ("space: {method.name: [local, fedavg], method.M: [5]}", "method.M=5: unknown key"),
        ("space: {method.tau_k: {low: 0.1, high: 0.5}}", "a range needs search=random"),
        ("search: optuna\nspace: {method.M: [5]}", "it needs `samples`"),
        ("search: random\nsamples: 2\nspace: {method.tau_k: {low: 0.1, high: 2}}", "tau_k=2.0"),
        ("space: {method.temperature: [0,5, 1,5]}", "line 2: 0,5, 1,5 is ambiguous"),
        ("cases: [{method.temperature: [0,001]}]", "Write decimals with a point"),
        ("space: {method.M: [2], method: {M: [3]}}", "method.M is swept twice"),
        ("space: {drift.classes: {}}", "expected values"),
        ("seeds: [1, 1.0]", "a seed is repeated"),
        ("serch: grid", "Did you mean search?"),
        ("seeds: 3", "list the seeds, as [0, 1, 2]"),
        ("space: {seed: [1, 2]}", "use `seeds`"),
        ("set: {data.holdout: 0}\nspace: {method.M: [5]}", "a search chooses by holdout_score"),
        ("set: {method.M: 3}\nspace: {method.M: [5]}", "under both `set` and `space`"),
        ("asha: true\nseeds: [0, 1]", "it needs a single seed"),
        ("asha: true\nspace: {rounds: [10, 20]}", "all trials need the same evaluations"),
        ("space: {execution.workers: [1, 2]}", "execution.workers cannot be swept"),
        ("search: random\nsamples: 1000000\nspace: {method.M: [5]}", "over the limit of 20,000"),
    ],
)
def test_a_bad_space_is_refused(text, message, search):
    with pytest.raises(InputError) as error:
        search(text)
    assert message in str(error.value)


def test_an_empty_scenario_is_named(tmp_path):
    (path := tmp_path / "space.yaml").write_text("scenario:\n")
    with pytest.raises(InputError, match=r"space\.yaml: `scenario` is empty"):
        load_space(path)


CASES = """
cases:
  - {method.name: fedprox, method.mu: [0.1, 1]}
  - {method: {name: local}, train.lr: 0.5}
space: {rounds: [5, 6]}
"""


def test_each_case_is_a_grid_of_its_own_crossed_with_the_space(search):
    assert [list(point.values()) for point in points(work(search(CASES)))] == [
        ["fedprox", 0.1, 5],
        ["fedprox", 0.1, 6],
        ["fedprox", 1, 5],
        ["fedprox", 1, 6],
        ["local", 0.5, 5],
        ["local", 0.5, 6],
    ]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("method.name=local", [("local", 0.5)]),
        ("space.method.name=[local,fedprox]", [("fedprox", 0.008)] * 2 + [("local", 0.5)]),
        ("train.lr=0.25", [("fedprox", 0.25), ("fedprox", 0.25), ("local", 0.25)]),
        ("space.train.lr=[0.25]", [("fedprox", 0.25), ("fedprox", 0.25), ("local", 0.25)]),
    ],
)
def test_an_override_reaches_into_the_cases(override, expected, search):
    rows = work(search(CASES, "rounds=5", override))
    assert [(r["method"], json.loads(r["config"])["train"]["lr"]) for r in rows] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cases: {method.M: 3}", "expected lines of"),
        ("cases: [{method.MM: 3}]", "Did you mean"),
        ("cases: [{method.name: fedtap}, {method.name: local, method.M: 3}]", "M does nothing"),
        ("cases: [{seed: 3}]", "use `seeds`"),
        ("cases: [{method.M: {low: 1, high: 3}}]", "cases.method.M=.*list the values"),
        ("cases: [{method.M: 3}]\nspace: {method.M: [4]}", "both `space` and `cases`"),
        ("cases: [{method.M: 3}]\nsearch: one-at-a-time", "need search=grid"),
    ],
)
def test_a_wrong_case_is_refused(text, message, search):
    with pytest.raises(InputError, match=message):
        search(text)


def test_a_case_replaces_the_tasks_and_needs_no_hold_out_for_one_point_per_method(search):
    text = "cases: [{tasks: {sal: active}, method.name: local}, {method.name: fedavg}]"
    plans = search(text, "data.holdout=0").plans
    assert [len(plan.config["tasks"]) for plan in plans] == [1, 4]
    with pytest.raises(InputError, match="no case of this space names it"):
        search(text, "method.name=ditto")


def test_points_that_differ_in_an_idle_key_are_one_and_leave_it_out(search):
    rows = work(search("space: {data.partition: [equal, dirichlet], data.alpha: [5, 9]}"))
    assert points(rows) == [
        {"data.partition": "equal"},
        {"data.partition": "dirichlet", "data.alpha": 5},
        {"data.partition": "dirichlet", "data.alpha": 9},
    ]


def test_a_fixed_key_need_act_at_only_some_points(search):
    plans = search("set: {data.alpha: 5}\nspace: {data.partition: [equal, dirichlet]}").plans
    assert [plan.config["data"]["alpha"] for plan in plans] == [0.5, 5]


def test_a_key_that_acts_only_in_a_combination_is_accepted(search):
    text = "set: {tasks: {sal: active}}\nspace: {rounds: [2, 3], dropout: [0, 0.5], "
    assert search(text + "train.clock: [global, client]}").total == 4


def test_null_and_the_value_that_it_stands_for_are_one_point(search):
    rows = work(search("search: one-at-a-time\nspace: {tasks.sal.dropout: [0, 0.0, 0.2]}"))
    assert points(rows) == [{}, {"tasks.sal.dropout": 0.2}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space: {data.alpha: [0.5, 1]}", "data.alpha does nothing where it is swept"),
        ("search: optuna\nsamples: 2\nspace: {data.alpha: {low: 1, high: 2}}", "alpha does noth"),
        ("set: {data.alpha: 2}\nspace: {method.M: [2, 3]}", "data.alpha=2: it does nothing"),
        (
            "search: one-at-a-time\nspace: {method.name: [fedprox], method.mu: [1]}",
            "method.mu does nothing where it is swept: fedtap has no such key",
        ),
        ("space: {name: [a, b]}", "name cannot be swept"),
        ("search_seed: 3", "search=grid draws nothing"),
        ("set: {tasks.sal.weight: 2}\nspace: {tasks: [{sal: new}]}", "would replace it"),
    ],
)
def test_a_key_that_acts_nowhere_in_a_sweep_is_refused(text, message, search):
    with pytest.raises(InputError, match=message):
        search(text)


def test_a_swept_list_of_tasks_erases_no_key_beside_it(search):
    plans = search("space: {tasks.sal.weight: [2, 3], tasks: [{sal: active}]}").plans
    assert [plan.config["tasks"]["sal"]["weight"] for plan in plans] == [2, 3]


def test_an_override_takes_a_tasks_state_out_of_the_search(search):
    (plan,) = search("space: {tasks.sal: [active, new]}", "tasks.sal=left").plans
    assert plan.config["tasks"]["sal"]["presence"] == "left"


def test_an_empty_group_in_a_case_asks_for_its_defaults(search):
    plans = search("cases: [{drift.classes: {}}, {drift.classes: null}]").plans
    assert [bool(plan.config["drift"]["classes"]) for plan in plans] == [True, False]
