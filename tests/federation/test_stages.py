"""Class-incremental runs: what is refused, what is measured, and what is reported."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

import fedtap
from fedtap import analysis
from fedtap.commands.display import Display
from fedtap.commands.preview import preview
from fedtap.config.layers import load_scenario
from fedtap.errors import InputError
from fedtap.federation.client import Client, Trained
from fedtap.federation.jobs import Score, ScoreConstant, Train
from fedtap.federation.planner import Planner, problem_of
from fedtap.federation.round_loop import RoundLoop

approx = pytest.approx


@pytest.fixture(scope="module")
def run_staged(run_tiny, staged):
    return partial(run_tiny, scenario=staged)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            "method.name=lander",
            "lander: it does not apply to a class-incremental .* fedvit",
        ),
        ("method.name=fedtap.methods.central:Central", "does not apply .* fedvit, fedl2p"),
        ("method.vectors=3", "method.vectors=3: unknown key"),
        ("rounds=5", "rounds=5: it must be a multiple of stages.count=2"),
        ("stages.count=3", "stages.count=3: a client's 4 classes do not make"),
        ("clients_per_task=3", "need 10 classes, but the data has 8"),
        ("tasks.again=active tasks.again.label=class", "a classifier has one task"),
        ("stages.epochs=2", "Did you mean train.epochs"),
        ("data.name=scenes", "data.name=scenes: it does not apply .* class-folders, idx"),
        ("stages=null", "fedta: it does not apply to a classification scenario"),
        ("stages.surrogate=0", "stages.surrogate=0: the server of fedta needs images"),
        ("model.encoder=resnet18", "model.encoder=resnet18: fedta needs one of timm's vision"),
        ("method.name=fedavg stages.convnet.encoder=resnet81", "^stages.convnet.encoder=resnet81"),
        ("data.size=[40,40]", "data.size=.40, 40.: test_vit needs multiples of 16"),
        ("method.name=mfcl model.encoder=small", "batch-norm statistics, and the encoder has none"),
        ("method.name=fedl2p method.prompts=4", "method.top_k=5: it exceeds method.prompts=4"),
    ],
)
def test_what_cannot_work_is_refused_before_training(staged, overrides, message):
    with pytest.raises(InputError, match=message):
        Planner().plan(load_scenario(staged, overrides.split()))


def test_a_dense_scenario_refuses_these_methods_and_records_no_stages():
    with pytest.raises(
        InputError, match=r"not apply to a dense-prediction scenario.* mocha, matfl"
    ):
        load_scenario("quick", ["method.name=fedvit"])
    config = load_scenario("quick", ["method.name=fedta"]).model_dump()
    assert "stages" not in config and config["method"]["anchors"] == 100


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("cifar100", (5, 5, 100, 8)),
        ("imagenet-r", (5, 5, 200, 8)),
        ("cifar100-long", (3, 10, 100, 5)),
    ],
)
def test_the_papers_three_settings(name, shape):
    curriculum = problem_of(load_scenario(name, ["data.root=/data"])).curriculum
    assert (*curriculum.masks.shape, curriculum.masks[0, 0].sum()) == shape
    assert curriculum.rounds_per_stage == 5


def test_accuracy_is_among_the_classes_seen_or_among_those_of_the_stage(staged):
    """A head that ranks the classes: another client's, the second stage's, the first stage's."""
    setup = Planner().problem(load_scenario(staged, ["method.name=fedvit"]))
    client = Client(setup, setup.method(), "class", torch.device("cpu"))
    masks, network = torch.from_numpy(setup.curriculum.masks[0]), client.learner.network
    labels = [setup.division.labels[lesson.test] for lesson in setup.division.lessons[0]]
    network.enter(1, masks)
    network.decoder.weight.data.zero_()
    network.decoder.bias.data.copy_(9 * ~masks.any(dim=0))
    network.decoder.bias.data[[labels[0][0], labels[1][0]]] = torch.tensor([1.0, 2])
    first, second = (100 * (own == own[0]).mean() for own in labels)
    found = [setup.accuracies(setup.members[0], client.scored, "test", stage) for stage in (0, 1)]
    assert found == [approx([0, first]), approx([second, second])]


def test_retention_by_hand(staged):
    """Accuracies by round, moment, client and stage. Those given the stage are twice as high."""
    script = {
        (1, "train"): [[40], [0]],
        (1, "receive"): [[30], [10]],
        (2, "train"): [[10, 50], [20, 20]],
        (2, "receive"): [[5, 25], [10, 30]],
    }
    setup = Planner().problem(load_scenario(staged, ["method.name=local", "rounds=2"]))

    def answer(client, round, job):
        if isinstance(job, ScoreConstant):
            return {}
        if isinstance(job, Score):
            known = script[round, "receive" if job.when.aggregated else "train"][client]
            setup.accuracies = lambda *given: [known[given[-1]], 2 * known[given[-1]]]
            return {"test": setup.score(setup.members[client], None, "test", job.when)}
        return Trained(0.0, {}, {}) if isinstance(job, Train) else None

    executor = SimpleNamespace(run=lambda r, jobs: {c: answer(c, r, j) for c, j in jobs.items()})
    loop = RoundLoop(setup, executor, lambda *_: None)
    loop.play()
    loop.play()

    def values(metric):
        return [row["value"] for row in loop.log.tables["metrics"] if row["metric"] == metric]

    assert values("temporal_retention") == values("temporal_retention_aware") == [25]
    assert values("spatial_retention") == [75, 50, 150]
    assert values("local_accuracy") == [40, 0, 50, 20]
    assert values("seen_accuracy_aware") == [60, 20, 30, 40]
    assert loop.log.final_score("test") == (30 + 10 + (5 + 25) / 2 + (10 + 30) / 2) / 4


@pytest.mark.parametrize("method", ["fedta", "fedvit"])
def test_measuring_more_changes_no_result(method, run_staged):
    small = f"method.name={method}", "stages.count=1", "rounds=2", "train.batch_size=64"
    plain, measured = run_staged(*small, "eval.every=0"), run_staged(*small, "eval.flops=true")
    finals = (
        r.metrics.query("final or split == 'train'").value.tolist() for r in (plain, measured)
    )
    assert next(finals) == next(finals)
    assert measured.rounds.flops[0] > measured.rounds.flops[1] > 0


def test_the_report_of_two_methods(run_staged, tmp_path):
    for settings in (["seed=0"], ["seed=1"], ["method.masked=true"]):
        run_staged("method.name=fedvit", "method.head_epochs=8", *settings, out=tmp_path)
    results = fedtap.load_results(tmp_path)
    plain = results.select(results.runs.run_id[:2])
    table = analysis.retention(plain).set_index("column")["mean"]
    assert table["All stages so far"] == approx(plain.runs.score.mean())
    assert table["Accuracy, stage known"] > 90  # the classes are plain colours
    kept = plain.metrics.query("split == 'test' and metric == 'temporal_retention'").value
    assert table["Temporal retention"] == approx(kept.mean())
    assert table["Temporal retention"] < table["Temporal retention, stage known"]
    stages = analysis.by_stage(plain).set_index("column")["mean"]
    assert stages["Avg."] == approx(stages[["Stage 1", "Stage 2"]].mean())
    assert stages["Avg."] == approx(table["All stages so far"])

    files = analysis.report_files(results)
    assert {"tables/stages.md", "tables/stages-known.md", "figures/curves.png"} <= set(files)
    assert "tables/tasks.md" not in files and b"of all stages so far" in files["index.html"]
    assert files["tables/retention.md"].decode().count("| fedvit masked=") == 2


def test_plan_counts_the_images_and_names_the_network_that_the_method_takes(staged, capsys):
    for name in ("fedvit", "fedavg"):
        preview(str(staged), [f"method.name={name}", "data.holdout=0"], None, Display())
    frozen, trained = capsys.readouterr().out.split("Placement")[:2]
    assert "Stages: 2, of 2 rounds and 2 classes" in frozen and "and 7 on the server" in frozen
    assert "Model: test_vit, frozen" in frozen and "Model: test_resnet, " in trained


def test_batches_of_two_leave_no_image_alone_for_batch_norm(run_tiny, staged):
    results = run_tiny("method.name=fedavg", "train.batch_size=2", "seed=1", scenario=staged)
    assert results.runs.loc[0, "status"] == "done"


def test_a_client_is_scored_on_the_stages_that_it_took_part_in(run_staged, tmp_path):
    """Stages end in rounds 2 and 4. Client 0 pauses after round 1; client 1 comes for round 3."""
    absences = "tasks.class.clients={0: {presence: [[1, 1], [4, 4]]}, 1: {presence: [[3, 3]]}}"
    results = run_staged("method.name=fedvit", "method.head_epochs=8", absences, out=tmp_path)
    assert results.rounds.participants.tolist() == [1, 0, 1, 1]
    rows = results.metrics.query("split == 'test'")
    final = rows[rows.final].pivot_table("value", ["client", "round"], "metric")
    assert list(final.index) == [(0, 1), (0, 4), (1, 3)]
    assert final.temporal_retention.notna().tolist() == [False, True, False]
    assert final.loc[(1, 3), "score"] == final.loc[(1, 3), "accuracy"]
    assert results.runs.score.item() == approx(
        (final.score.iloc[0] + final.score.iloc[1:].mean()) / 2
    )
    assert rows.query("metric == 'forgetting'")[["client", "round"]].values.tolist() == [
        [0, 4],
        [1, 4],
    ]
    stages = analysis.by_stage(results).set_index("column")["mean"]
    assert stages["Stage 2"] == approx(final.score.iloc[1:].mean())
    assert stages["Avg."] == approx(results.runs.score.item())
    assert "index.html" in analysis.report_files(results)
    late = fedtap.load_model(next(tmp_path.glob("models/*/client-1.safetensors")))
    assert late.network.seen.sum() == 2


@pytest.mark.parametrize("method", ["fedvit", "fedavg"])
def test_drop_out_drift_and_draws_change_what_a_client_trains_on(method, run_staged):
    def losses(*settings):
        return tuple(
            run_staged(f"method.name={method}", *settings).metrics.query("metric == 'loss'").value
        )

    changes = "dropout=0.9", "drift.classes.strength=1", "drift.appearance.strength=1"
    draws = "train.epochs=null", "train.samples_per_round=16"
    assert len({losses(), losses(*draws), *map(losses, changes)}) == 5
