import pytest

from fedtap import analysis


def names(results):
    return list(analysis.finished(results)["variant"].unique())


@pytest.mark.parametrize(
    "change",
    [{"name": "other"}, {"data.root": "/d"}, {"eval.threads": 4}, {"execution.mode": "inline"}],
)
def test_settings_without_effect_leave_runs_repeats(made_up, change):
    assert names(made_up({}, {"seed": 1, "set": change})) == ["fedtap"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"code_fingerprint": "bbbbbbbbbbbb"}, "fedtap code=bbbbbb"),
        ({"device": "cuda"}, "fedtap device=cuda"),
        ({"set": {"execution.threads": 2}}, "fedtap execution.threads=2"),
        ({"set": {"train.samples_per_round": 8}}, "fedtap train.samples_per_round=8"),
        ({"data_fingerprint": "cccccccc"}, "fedtap data=cccccc"),
        ({"weights_fingerprint": "dddddddd"}, "fedtap weights=dddddd"),
    ],
)
def test_anything_else_sets_runs_apart(made_up, change, name):
    found = names(made_up({}, {"seed": 1} | change))
    assert len(found) == 2
    assert name in found


def test_a_key_that_only_follows_another_does_not_vary(made_up):
    results = made_up(
        *({"set": {"clients_per_task": n, "train.samples_per_round": 60 // n}} for n in (10, 2))
    )
    assert names(results) == ["fedtap clients_per_task=2", "fedtap clients_per_task=10"]
    assert list(analysis.varied(results)) == ["clients_per_task"]


def test_a_methods_own_defaults_stay_out_of_its_name(made_up):
    results = made_up(
        {"set": {"method.noise": "small"}},
        {"set": {"method.noise": "unit"}},
        {"set": {"method.name": "fedtap-literal", "method.noise": "unit"}},
        {"set": {"method.name": "local"}},
    )
    assert names(results) == ["fedtap noise=small", "fedtap noise=unit", "fedtap-literal", "local"]


def test_a_key_that_newer_code_adds_stays_out_of_the_names(made_up):
    results = made_up({}, {"code_fingerprint": "bbbbbbbbbbbb", "set": {"method.recall": 0.5}})
    old, new = names(results)
    assert new == "fedtap code=bbbbbb" and len(old) == len(new)


def test_one_at_a_time_names_only_the_changed_key(made_up):
    base = {"method.a": 1, "method.b": 1, "method.c": None}
    results = made_up({"set": base}, *({"set": base | {key: 2}} for key in base))
    assert set(names(results)) == {"fedtap", "fedtap a=2", "fedtap b=2", "fedtap c=2"}


def test_close_values_keep_the_digits_that_separate_them(made_up):
    results = made_up(*({"set": {"method.tau_k": tau}} for tau in (0.700012345, 0.700023456)))
    assert names(results) == ["fedtap tau_k=0.70001", "fedtap tau_k=0.70002"]


def test_scenarios_name_their_conditions(made_up):
    results = made_up(
        {"set": {"name": "main", "tasks.sal.presence": "new", "tasks.edge.presence": "left"}},
        {"set": {"name": "small", "tasks.sal.presence": "left"}},
    )
    assert names(results) == ["fedtap on main", "fedtap on small"]


def test_unfinished_runs_are_listed_and_enter_no_mean(made_up):
    results = made_up(
        {"score": 60.0},
        {"seed": 1, "status": "failed", "error": "diverged", "score": None},
        {"seed": 2, "status": "stopped", "score": 10.0},
    )
    assert list(analysis.unfinished(results)["status"]) == ["failed", "stopped"]
    assert analysis.by_task(results)[["mean", "seeds"]].values.tolist() == [[60, 1]]
