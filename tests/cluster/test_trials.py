"""Sweeps and the centralised reference, on one private Ray."""

from unittest.mock import patch

import pytest
import ray

import fedtap
from fedtap.cluster.placement import Hardware, Node
from fedtap.federation.plan import Device
from fedtap.methods import messages

pytestmark = pytest.mark.usefixtures("private_ray")


@pytest.fixture
def space(tmp_path, tiny):
    def write(text):
        (path := tmp_path / "space.yaml").write_text(f"scenario: {tiny}\n{text}")
        return path

    return write


def test_warm_trials_equal_inline_runs_and_the_best_point_can_be_run(
    space, tmp_path, run_tiny, assert_identical, assert_nothing_left, capsys
):
    before = len(ray._private.state.actors())
    text = "max_concurrent: 1\nspace: {method.name: [fedtap, central], clients_per_task: [2, 1]}"
    results = fedtap.sweep(space(text), ["execution.workers=3"], out=tmp_path / "out")
    assert len(ray._private.state.actors()) - before == 5, "one trial, one server, three clients"
    assert len(results.runs) == 4
    for run in results.runs.itertuples():
        inline = run_tiny(f"method.name={run.method}", f"clients_per_task={run.clients_per_task}")
        assert inline.runs.loc[0, "run_id"] == run.run_id
        assert_identical(results.select([run.run_id]), inline)
    assert_nothing_left()

    best = fedtap.run(tmp_path / "out/best.yaml", out=tmp_path / "out").runs.iloc[0]
    assert best["holdout_score"] == results.runs["holdout_score"].max()
    assert "already done" in capsys.readouterr().err


def test_a_sweep_goes_on_past_faults_and_lists_them(
    space, tmp_path, sabotage, cues, reference, assert_identical, assert_nothing_left
):
    (cues / "kill-server-3").touch()
    text = "max_concurrent: 1\nspace: {method.M: [13, 10], train.lr: [1e30, 0.008]}"
    with pytest.raises(fedtap.RunError, match="of 4 runs, 3 failed and 0 did not end"):
        fedtap.sweep(
            space(text), [*sabotage, "execution.workers=1"], out=tmp_path / "out", quiet=True
        )
    results = fedtap.load_results(tmp_path / "out")
    errors = results.runs["error"].tolist()
    assert "client 0 (depth) failed in round 1: its loss or update is not finite" in errors[0]
    assert (
        "client 0 (depth) failed in round 2: 'unlucky'" in errors[1] and "saboteur.py" in errors[1]
    )
    assert_identical(results.select(results.runs.query("status == 'done'")["run_id"]), reference)
    assert "lr: 0.008" in (tmp_path / "out/best.yaml").read_text() and not list(cues.iterdir())
    assert_nothing_left()


def test_asha_stops_and_marks_trials_that_are_behind(space, tmp_path, assert_nothing_left):
    path = space("asha: true\nmax_concurrent: 1\nspace: {train.lr: [0.008, 1e-7, 1e-8]}")
    overrides = ["execution.mode=inline", "rounds=10"]
    results = fedtap.sweep(path, overrides, out=tmp_path / "out", quiet=True)
    assert results.runs["status"].tolist() == ["done", "stopped", "stopped"]
    assert results.runs["score"].isna().tolist() == [False, True, True]
    last_rounds = results.rounds.groupby("run_id")["round"].max()[results.runs["run_id"]]
    assert last_rounds.tolist() == [10, 8, 8]  # normals join in round 7
    assert_nothing_left()
    again = fedtap.sweep(path, overrides, out=tmp_path / "out", quiet=True)
    assert again.runs["finished"].equals(results.runs["finished"])


def test_asha_passes_a_rung_at_which_nobody_has_been_scored(staged, tmp_path):
    fixed = "{rounds: 6, eval.every: 2, method.name: fedvit, tasks.class: [[1, 1], [3, 6]]}"
    text = f"scenario: {staged}\nasha: true\nset: {fixed}\nspace: {{train.lr: [0.01]}}"
    (path := tmp_path / "space.yaml").write_text(text)
    results = fedtap.sweep(path, ["execution.mode=inline"], out=tmp_path / "out", quiet=True)
    assert results.runs["status"].tolist() == ["done"]


def test_central_on_ray_train_equals_one_process(run_tiny, assert_identical, assert_nothing_left):
    overrides = "method.name=central", "clients_per_task=2", "execution.checkpoint_every=2"
    parallel = run_tiny(*overrides, "execution.mode=actors", "execution.workers=2")
    classes = [actor["ActorClassName"] for actor in ray._private.state.actors().values()]
    assert classes.count("RayTrainWorker") == 2
    assert_identical(parallel, run_tiny(*overrides))
    assert_nothing_left()


def test_trials_with_one_cpu_each_keep_their_clients_in_the_server(
    space, tmp_path, reference, assert_identical, assert_nothing_left
):
    before = set(ray._private.state.actors())
    with patch(
        "fedtap.cluster.survey.the_cluster", return_value=Hardware([Node(1, 0, 9e9)], Device())
    ):
        results = fedtap.sweep(
            space("space: {method.M: [3, 10]}"), ["execution.mode=actors"], out=tmp_path / "out"
        )
    started = [a for id, a in ray._private.state.actors().items() if id not in before]
    assert len(started) == 2, "one trial and one server"
    assert_identical(results.select(results.runs.query("M == 10")["run_id"]), reference)
    assert_nothing_left()


def test_an_inline_trial_that_spoils_its_process_or_exits_fails_alone(
    space, tmp_path, sabotage, cues
):
    (cues / "exit-4").touch()
    path, out = space("max_concurrent: 1\nspace: {method.M: [13, 2, 3]}"), tmp_path / "out"
    with pytest.raises(fedtap.RunError, match="the server failed in round 4"):
        fedtap.sweep(path, [*sabotage, "execution.mode=inline"], out=out, quiet=True)
    assert fedtap.load_results(out).runs["status"].tolist() == ["failed", "failed", "done"]


def test_a_large_round_is_read_from_actors_in_pieces_to_the_same_bits(run_tiny, assert_identical):
    large = ["method.name=fedavg", "model.embedding_width=1600", "clients_per_task=4"]
    large += ["tasks={sal: active}", "rounds=2", "train.lr=1e-4", "execution.save_models=false"]
    results = run_tiny(*large, "execution.mode=actors", "execution.workers=2")
    assert results.rounds["bytes_up"].min() > messages.PIECE_BYTES
    with patch.object(messages, "PIECE_BYTES", 2**40):
        assert_identical(results, run_tiny(*large))
