from collections import Counter

import pytest
import torch

import fedtap
from fedtap import InputError
from fedtap.analysis.findings import cautions
from fedtap.config.layers import load_scenario
from fedtap.federation import shelf
from fedtap.federation.client_store import ClientStore
from fedtap.federation.executor import LocalExecutor
from fedtap.federation.planner import Planner
from fedtap.federation.round_loop import RoundLoop
from fedtap.problems.classification import Classification
from fedtap.schedule import Schedule


def schedule(*settings):
    return Schedule(load_scenario("quick", ["clients_per_task=10", *settings]))


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_exactly_that_many_of_those_present_are_drawn(dropout):
    drawing = schedule("clients_per_round=4", f"dropout={dropout}")
    for round in range(1, 51):
        drawn = drawing.participants(round)
        assert len({member.id for member in drawn}) == len(drawn) == 4
        assert all(member.is_present(round) for member in drawn)


def test_a_share_follows_the_number_present():
    drawing = schedule("clients_per_round=0.25")
    assert [len(drawing.participants(r)) for r in (1, 16, 21, 31, 36)] == [10, 5, 3, 5, 10]


def test_every_client_is_drawn_about_as_often_and_the_seed_decides():
    settings = "tasks={sal: active}", "rounds=2000", "clients_per_round=3"
    drawing = schedule(*settings)
    counts = Counter(m.id for round in range(1, 2001) for m in drawing.participants(round))
    assert len(counts) == 10 and 530 < min(counts.values()) <= max(counts.values()) < 670
    ids = [
        s.rounds_of(s.members[0])
        for s in (drawing, schedule(*settings), schedule(*settings, "seed=1"))
    ]
    assert ids[0] == ids[1] != ids[2]


def test_those_scored_are_a_sample_of_each_task_s_clients_that_train():
    drawing = schedule("clients_per_task=1000", "clients_per_round=50")
    assert set(Counter(member.task for member in drawing.scored).values()) == {50}
    assert all(map(drawing.rounds_of, drawing.scored))
    assert len(schedule().scored) == 50 and len(schedule("eval.clients=3").scored) == 15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("clients_per_round=5", "clients_per_round=5: only 3 clients are there in round 1"),
        ("clients_per_round=2", "only 1 clients are there in round 3. Lower it"),
        ("clients_per_round=0", "a whole number, or a share below 1"),
        ("clients_per_round=1.0", "Leave it unset for all clients"),
        ("clients_per_round=2.5", "a whole number, or a share below 1"),
        ("clients_per_round=1 rounds=3", "is ever drawn"),
        ("clients_per_round=1 eval.when=after-aggregation", "eval.when=after-aggregation: clients"),
        (
            "clients_per_task=2 data.partition=dirichlet tasks.sal.clients.0-1.amount=2",
            "does nothing",
        ),
        ("tasks.sal.count=100", "tasks.depth.count|cannot share 54 training images"),
        ("tasks.sal.clients.1.presence=new", "sal has 1 clients. Raise tasks.sal.count"),
        (
            "data.imbalance=5 clients_per_task=9",
            r"data.imbalance=5.0: it leaves client \d+ without",
        ),
    ],
)
def test_an_impossible_federation_is_refused_before_training(settings, message, tiny):
    with pytest.raises(InputError, match=message):
        Planner().plan(load_scenario(tiny, settings.split()))


def test_not_being_drawn_is_no_absence(run_tiny):
    settings = "tasks={sal: active, depth: inactive}", "clients_per_task=3", "clients_per_round=2"
    metrics = run_tiny(*settings).metrics
    assert metrics.groupby("task")["state"].agg(set).to_dict() == {
        "depth": {"inactive"},
        "sal": {"active"},
    }
    assert set(metrics.query("metric == 'forgetting'")["task"]) == {"depth"}
    final = metrics.query("final and split == 'test' and metric == 'score'")
    assert set(final["round"]) == {5}
    assert sorted(final["client"]) == sorted(set(metrics.query("metric == 'loss'")["client"]))


def test_the_report_cautions_about_first_draws_and_two_kinds_of_score(run_tiny, tmp_path):
    settings = "tasks={sal: active}", "rounds=2", "eval.every=0"
    run_tiny(*settings, out=tmp_path)
    run_tiny(
        *settings, "clients_per_task=20", "clients_per_round=1", "train.epochs=1", out=tmp_path
    )
    text = " ".join(cautions(fedtap.load_results(tmp_path)))
    assert "eval.when=after-aggregation" in text and "100% of the uploads were a client's" in text


def test_a_client_with_no_model_yet_is_in_no_curve(run_tiny):
    settings = "tasks={sal: active}", "clients_per_task=6", "clients_per_round=2", "eval.every=1"
    results = run_tiny(*settings, "rounds=3", "method.name=matfl")
    scored = results.metrics.query("round == 1 and metric == 'score'")["client"]
    assert set(scored) == set(results.rounds["clients"][0])


def test_a_client_must_be_drawn_in_each_of_its_stages(staged):
    with pytest.raises(InputError, match=r"client \d is never drawn in stage \d"):
        Planner().plan(load_scenario(staged, ["clients_per_round=1", "rounds=2"]))


def played(file, *settings):
    problem = Planner().problem(load_scenario(file, settings))
    loop = RoundLoop(problem, LocalExecutor(problem, "cpu"), lambda *_: None)
    loop.prepare()
    for _ in range(problem.scenario.rounds):
        loop.play()
    return loop


def kept(loop):
    return sum(loop.executor.store.lasting(m.id) is not None for m in loop.problem.members)


@pytest.mark.parametrize(
    ("settings", "is_stateless"),
    [
        ([], True),
        (["model={encoder: test_resnet, pretrained: false}"], True),
        (["train.momentum=0.5", "train.reset_optimizer=false"], False),
        (["method.name=scaffold"], False),
        (["method.name=fedavg-encoder"], False),
    ],
)
def test_only_a_client_with_nothing_private_is_dropped_and_no_number_changes(
    settings, is_stateless, classes, monkeypatch
):
    loop = played(classes, "clients_per_round=2", *settings)
    assert kept(loop) == (2 if is_stateless else len(loop.problem.schedule.started(4))) and kept(
        loop
    )
    monkeypatch.setattr(ClientStore, "has_only", lambda *_: False)
    keeping = played(classes, "clients_per_round=2", *settings)
    assert kept(keeping) > 2 and keeping.log.tables["metrics"] == loop.log.tables["metrics"]


def test_one_global_model_is_scored_once(classes, monkeypatch):
    calls, score = [], Classification.score
    monkeypatch.setattr(Classification, "score", lambda *a: calls.append(a[3]) or score(*a))
    played(classes, "eval.every=0", "clients_per_round=2")
    assert calls == ["holdout", "test", "test"], "the last is the constant predictor's"
    played(classes, "eval.every=0", "method.name=local")
    assert len(calls) == 3 + 13


def test_an_undrawn_client_s_saved_model_is_the_one_that_was_scored(classes, run_tiny, tmp_path):
    run_tiny("clients_per_round=2", scenario=classes, out=tmp_path)
    first, *others = (fedtap.load_model(path) for path in tmp_path.glob("models/*/*"))
    assert len(others) > 1 and first.classes == [f"c{n}" for n in range(8)]
    for other in others:
        torch.testing.assert_close(other.state_dict(), first.state_dict(), rtol=0, atol=0)


def test_the_shelf_gives_back_the_same_bits_and_reuses_its_file(monkeypatch):
    monkeypatch.setattr(shelf, "MEMORY_BYTES", 10_000)
    waiting, states = shelf.Shelf(), {}
    for turn in range(60):
        states[turn % 7] = [{"weights": torch.randn(1000), "steps": torch.tensor(turn)}, {}]
        waiting.put(turn % 7, states[turn % 7])
    torch.testing.assert_close({id: waiting.get(id) for id in states}, states, rtol=0, atol=0)
    assert len(waiting._held) == 2 and waiting._end <= 7 * 2 * shelf.BLOCK
    assert waiting.get(7) is None
