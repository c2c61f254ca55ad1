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
        ({"device": "cuda"}, "fedtap device=cuda"),
        ({"set": {"execution.threads": 2}}, "fedtap execution.threads=2"),
        ({"set": {"train.samples_per_round": 8}}, "fedtap train.samples_per_round=8"),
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


def test_a_key_that_fedtap_gained_later_counts_as_its_default(made_up):
    earlier = {"set": {"method.name": "local"}, "code_fingerprint": "earlier"}
    gained = {"train.clock": "global", "train.more": 1, "server.optimizer": "plain", "data.more": 1}
    results = made_up(earlier, {"set": gained})
    assert names(results) == ["fedtap", "local"]
    assert len(analysis.differences(results)) == 1

    results = made_up(earlier, {"set": gained | {"train.clock": "client"}})
    assert names(results) == ["fedtap train.clock=client", "local train.clock=global"]
    assert analysis.differences(results).empty


@pytest.mark.parametrize(
    ("key", "pairs"),
    [("server.lr", 1), ("train.lr", 1), ("server.momentum", 0), ("train.optimizer", 0)],
)
def test_methods_may_differ_only_in_their_rates(made_up, key, pairs):
    results = made_up({"set": {key: 1}}, {"set": {key: 2, "method.name": "local"}})
    assert len(analysis.differences(results)) == pairs


@pytest.mark.parametrize(
    ("key", "values"), [("method.a", (1, 1.0, 0.5)), ("tasks.sal.dropout", (None, 0.0, 0.5))]
)
def test_two_spellings_are_one_value_and_one_seed(made_up, key, values):
    results = made_up(*({"set": {key: x, "dropout": 0.0}, "holdout_score": 1} for x in values))
    assert list(analysis.ranking(results)["seeds"]) == [1, 1]
    assert len(analysis.figures.response(results).axes[0].get_xticks()) == 2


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


def test_a_run_from_before_the_decoders_settings_had_the_papers_decoder(made_up):
    results = made_up({}, {"set": {"model.decoder_norm": "layer"}})
    assert names(results) == [f"fedtap model.decoder_norm={norm}" for norm in ("instance", "layer")]
