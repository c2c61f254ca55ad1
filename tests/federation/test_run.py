from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fedtap
from fedtap.config.layers import load_scenario
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.progress import Stop
from fedtap.federation.record import run_row
from fedtap.federation.run import play
from fedtap.results.store import Store
from fedtap.results.tables import create_tables, write_run

DRIFTING = "drift={classes: {start: 3, end: 3}, appearance: {}}", "data.partition=dirichlet"
DROPPING = "clients_per_task=3", "dropout=0.5", "eval.every=0"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture(scope="module")
def results(run_tiny, folder):
    """Clients 0–1 are depth (left), 2–3 normals (new), 4–5 sal and 6–7 semseg (inactive)."""
    return run_tiny("clients_per_task=2", out=folder)


@pytest.fixture
def plan_of(tiny):
    return lambda *overrides: Planner().plan(load_scenario(tiny, overrides)).on(Device())


def test_participants_follow_the_timeline_and_each_has_a_loss(results):
    expected = [[0, 1, 4, 5, 6, 7]] * 2 + [[4, 5], [2, 3, 4, 5], [2, 3, 4, 5, 6, 7]]
    assert [list(clients) for clients in results.rounds["clients"]] == expected
    losses = results.metrics.query("split == 'train' and metric == 'loss'")
    assert losses.groupby("round")["client"].agg(list).tolist() == expected
    assert not results.metrics.duplicated(["round", "client", "split", "metric"]).any()


def test_scores_are_taken_on_schedule_and_at_pauses_returns_and_exits(results):
    scores = results.metrics.query("split == 'test' and metric == 'score'")
    assert scores.groupby("task")["round"].unique().map(list).to_dict() == {
        "depth": [2],
        "normals": [4, 5],
        "sal": [2, 4, 5],
        "semseg": [2, 5],
    }
    assert scores[scores["final"]].groupby("task")["round"].max().tolist() == [2, 5, 5, 5]


@pytest.mark.parametrize(("split", "column"), [("test", "score"), ("holdout", "holdout_score")])
def test_the_score_is_the_papers_average(results, split, column):
    final = results.metrics.query("final and split == @split").groupby("metric")["value"].mean()
    expected = (final["delta1"] + 100 - final["mErr"] + final["maxF"] + final["mIoU"]) / 4
    assert results.runs.loc[0, column] == pytest.approx(expected)


def test_forgetting_is_the_drop_from_going_away_to_the_rejoin_download(results, run_tiny):
    values = results.metrics.query("split == 'test'").set_index(["metric", "round", "client"])[
        "value"
    ]
    drops = [values["leave_score", 2, c] - values["rejoin_score", 5, c] for c in (0, 1, 6, 7)]
    assert values["forgetting"].sort_index().tolist() == drops and any(drops)
    assert results.runs.loc[0, "forgetting"] == pytest.approx(np.mean(drops))
    assert run_tiny("method.name=local").runs.loc[0, "forgetting"] == 0


@pytest.mark.parametrize("method", ["fedavg", "fedavg-encoder", "ditto", "fedhca2"])
def test_each_download_is_counted_once_whoever_drops_out(method, run_tiny):
    rounds = run_tiny(f"method.name={method}", "tasks={sal: active}", *DROPPING).rounds
    assert rounds["participants"].min() < 3
    first = 1 if method == "fedhca2" else 0  # its clients begin with their own decoders
    assert rounds["bytes_down"][first:].tolist() == rounds["bytes_up"][first:].tolist()


def test_a_batch_that_batch_norm_cannot_train_on_is_refused(run_tiny, staged):
    with pytest.raises(fedtap.InputError, match=r"train.batch_size=1: batch norm cannot"):
        run_tiny("method.name=fedavg", "train.batch_size=1", scenario=staged)


def test_plain_pandas_reads_every_table(results, folder):
    for table in ("runs", "metrics", "rounds", "prototypes"):
        loaded = getattr(results, table).drop(columns=["requested", "ingredients"], errors="ignore")
        pd.testing.assert_frame_equal(pd.read_parquet(folder / table), loaded)
    run = results.runs.iloc[0]
    assert (run["status"], run["M"], run["tau_k"], run["delta_add"]) == ("done", 10, 0.7, 0.3)


def test_the_recorded_config_is_the_whole_run(results, folder, capsys):
    (folder / "again.yaml").write_text(results.runs.loc[0, "config"])
    again = fedtap.run(folder / "again.yaml", out=folder)
    assert "already done" in capsys.readouterr().err
    pd.testing.assert_frame_equal(*(r.runs.drop(columns="requested") for r in (again, results)))


def test_prototypes_keep_their_ids_and_name_who_selected_them(results):
    rounds = results.prototypes.groupby("round")
    alive = set()
    for (_, rows), clients in zip(rounds, results.rounds["clients"], strict=True):
        assert set(rows["prototype"]) == alive | set(rows.loc[rows["added"], "prototype"])
        assert set(np.concatenate(rows["clients"].tolist())) == set(clients)
        assert rows["usage"].sum() == pytest.approx(1)
        alive = set(rows.loc[~rows["pruned"], "prototype"])


def test_a_saved_model_gives_the_recorded_score_again(results, folder, tiny):
    model = fedtap.load_model(
        folder / "models" / results.runs.loc[0, "run_id"] / "client-1.safetensors"
    )
    test = Planner().problem(load_scenario(tiny)).dataset.test
    prediction = model([test.get("image", i) for i in range(len(test))])[:, 0].numpy()
    truth = np.stack([test.get("depth", i) for i in range(len(test))])
    recorded = results.metrics.query("client == 1 and split == 'test' and metric == 'RMSE'")
    assert np.sqrt(np.mean((prediction.clip(0) - truth) ** 2)) == pytest.approx(
        recorded["value"].item()
    )


def test_methods_with_one_seed_start_alike_and_another_seed_differs(run_tiny):
    def first_losses(*overrides):
        return run_tiny(*overrides).metrics.query("round == 1")["value"].tolist()

    assert first_losses("method.name=local") == first_losses() != first_losses("seed=1")


@pytest.mark.parametrize(
    "override",
    [
        "drift.resample=false",
        "drift.classes.strength=1",
        "tasks.sal.drift.appearance.start=3",
        "data.partition=dirichlet",
        "dropout=0.6",
        "train.clock=client",
        "train.schedule=constant",
        "train.optimizer=sgd",
        "train.reset_optimizer=true",
        "train.epochs=1",
        "server.lr=0.5",
        "train.precision=bfloat16",
        "eval.when=after-aggregation",
        "data.augment.scale=[0.5,2]",
        "tasks.sal.weight=1",
    ],
)
def test_each_setting_changes_the_outcome(override, results, run_tiny):
    assert (
        run_tiny("clients_per_task=2", override).runs.loc[0, "score"]
        != results.runs.loc[0, "score"]
    )


def test_a_round_with_nobody_has_its_row_and_nothing_else(run_tiny):
    results = run_tiny("tasks={sal: [[2, 2], [4, 4]]}")
    assert results.rounds["participants"].tolist() == [0, 1, 0, 1, 0]
    assert results.rounds.query("participants == 0")[["bytes_up", "bytes_down"]].sum().sum() == 0
    assert set(results.prototypes["round"]) == {2, 4}


def test_counting_flops_changes_no_number(results, run_tiny):
    counted = run_tiny("clients_per_task=2", "eval.flops=true")
    assert counted.metrics["value"].tolist() == results.metrics["value"].tolist()
    plain = counted.rounds
    whitened = run_tiny("clients_per_task=2", "eval.flops=true", "server.optimizer=whiten").rounds
    assert (whitened["flops"] > plain["flops"]).all()  # the server's whitening counts
    per_client = plain["flops"] / plain["participants"]
    # The encoder alone takes 2.19M multiply-adds for each of 8 images, and backward twice that.
    assert per_client.between(2 * 2.19e6 * 8 * 2.9, 2 * 2.19e6 * 8 * 5).all()
    assert results.rounds["flops"].isna().all()


@pytest.mark.parametrize("method", ["fedtap", "central"])
@pytest.mark.parametrize("rounds_played", [2, 3, 4])
def test_a_stopped_run_resumes_to_the_same_bits(
    method, rounds_played, plan_of, run_tiny, tmp_path, assert_identical
):
    overrides = f"method.name={method}", *DRIFTING
    create_tables(store := Store(tmp_path))
    playing = play(plan_of(*overrides), store)
    for _ in range(rounds_played):
        next(playing)
    with pytest.raises(StopIteration):
        playing.throw(Stop("by the test"))
    stopped = fedtap.load_results(tmp_path)
    assert stopped.runs["status"].item() == "stopped" and stopped.runs["score"].isna().all()

    resumed = run_tiny(*overrides, out=tmp_path)
    assert_identical(resumed, run_tiny(*overrides))
    played = [r.rounds["seconds_train"][:rounds_played].tolist() for r in (stopped, resumed)]
    assert played[0] == played[1], "those rounds were played again"
    assert not list((tmp_path / "checkpoints").iterdir())


def test_only_the_latest_checkpoint_is_kept(plan_of, tmp_path):
    create_tables(store := Store(tmp_path))
    playing = play(plan_of("execution.checkpoint_every=1"), store)
    for round in (1, 2, 3):
        next(playing)
        assert [int(path.name[:8]) for path in tmp_path.glob("checkpoints/*/*")] == [round]


def test_a_checkpoint_is_two_files_however_many_small_clients_there_are(plan_of, tmp_path):
    create_tables(store := Store(tmp_path))
    next(play(plan_of("execution.checkpoint_every=1", "clients_per_task=6"), store))
    files = sorted(path.name for path in tmp_path.glob("checkpoints/*/*/*"))
    assert files == ["clients-0.safetensors", "server.safetensors"]


def test_a_second_command_waits_for_the_first_and_does_not_repeat_it(plan_of, tmp_path):
    create_tables(store := Store(tmp_path))
    first, second = (play(plan_of(), store) for _ in range(2))
    next(first)
    assert "another command is running this" in next(second).note
    assert len(list(first)) == 4 and list(second) == []


def test_a_diverging_client_fails_the_run_by_name(run_tiny, tmp_path):
    with pytest.raises(
        fedtap.RunError, match=r"client 0 \(depth\) failed in round 1: .*not finite"
    ):
        run_tiny("train.lr=1e30", out=tmp_path)
    run = fedtap.load_results(tmp_path).runs.iloc[0]
    assert run["status"] == "failed" and "round 1" in run["error"] and pd.isna(run["holdout_score"])


def test_what_only_places_a_run_is_not_in_its_id(plan_of):
    same = [
        "name=other",
        "execution.workers=2",
        "execution.mode=inline",
        "eval.threads=2",
        "train.precision=float32",
        "tasks.sal.weight=5",
    ]
    other = [
        "seed=1",
        "execution.threads=2",
        "train.precision=bfloat16",
        "data.seed=1",
        "eval.subset=3",
    ]
    assert plan_of(*same).run_id == plan_of().run_id
    assert len({plan_of().run_id, *(plan_of(override).run_id for override in other)}) == 6


def test_a_run_that_was_on_gpus_is_not_repeated_on_the_cpu_unasked(plan_of, run_tiny, tmp_path):
    on_gpu = replace(plan_of("train.precision=bfloat16"), device="cuda")
    write_run(Store(tmp_path), run_row(on_gpu, "done"), {})
    with pytest.raises(fedtap.InputError, match="run on GPUs, and now there is none"):
        run_tiny(out=tmp_path)
    assert run_tiny("execution.gpus_per_client=0", out=tmp_path).runs["device"].item() == "cpu"


def test_edited_code_starts_afresh_says_why_and_keeps_the_old_rows(
    tiny, tmp_path, monkeypatch, capsys
):
    for _ in range(2):
        fedtap.run(tiny, ["execution.mode=inline"], out=tmp_path)
        monkeypatch.setattr("fedtap.provenance.code._own_meaning", lambda name: "edited")
    assert "Starting afresh: the training code or a plug-in has changed" in capsys.readouterr().err
    runs = fedtap.load_results(tmp_path).runs
    assert runs["code_fingerprint"].nunique() == 2 and runs["settings_id"].nunique() == 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("clients_per_task=20", "80 clients cannot share 54 training images"),
        ("train.samples_per_round=3", "draws only 3 samples a round, so it would take no step"),
        ("model.encoder=resnet81", "timm has no such model. Did you mean resnet"),
        ("model.encoder=resnet18.no_such_weights", "cannot load its weights"),
        ("tasks.sal.kind=depth", "its label is of kind sal"),
        ("tasks.sal.options.wieght=2", "Did you mean weight?"),
    ],
)
def test_an_impossible_run_is_refused_before_anything_is_written(
    override, message, run_tiny, tmp_path
):
    with pytest.raises(fedtap.InputError) as error:
        run_tiny(override, out=tmp_path)
    assert message in str(error.value) and not list(tmp_path.iterdir())
