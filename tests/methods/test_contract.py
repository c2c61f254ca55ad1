"""What every bundled method must do."""

from functools import cache, partial
from itertools import chain, combinations
from types import SimpleNamespace

import pytest
import torch

import fedtap
from fedtap.data.augment import as_target
from fedtap.federation.jobs import GetModel, Receive, Train
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner, open_plan
from fedtap.federation.run import local_executor, play
from fedtap.federation.saved_model import model_file
from fedtap.results.store import Store
from fedtap.results.tables import create_tables


class Tap:
    """Stands between the loop and its clients, and keeps what passes."""

    def __init__(self, zero_updates=False):
        self.up, self.down, self.copies, self.heads = [], [], [], []
        self.zero_updates = zero_updates

    def start(self, plan):
        self.executor, self.shares = local_executor(plan), open_plan(plan).method().shares
        return self

    def run(self, round, jobs):
        kind = type(next(iter(jobs.values()), None))
        if kind not in (Train, Receive):
            return self.executor.run(round, jobs)
        if kind is Receive:
            self._keep(self.down, round, {c: job.message for c, job in jobs.items()})
        before = self._heads(round, jobs)
        answers = self.executor.run(round, jobs)
        after = self._heads(round, jobs)
        self.heads += [
            (kind, before[c], after[c], answers[c]) for c in jobs if after[c] is not None
        ]
        if kind is Train:
            for _, upload, *_ in answers.values() if self.zero_updates else ():
                upload.update({part: torch.zeros_like(upload[part]) for part in self.shares})
            sent = {
                c: upload | {f"{part}.statistics": t for part, t in more["statistics"].items()}
                for c, (_, upload, more, _) in answers.items()
            }
            self._keep(self.up, round, sent)
        return answers

    def _keep(self, log, round, messages):
        log += [(round, client, dict(message)) for client, message in messages.items()]
        self.copies += [(t, t.clone()) for message in messages.values() for t in message.values()]

    def _heads(self, round, clients):
        models = self.executor.run(round, dict.fromkeys(clients, GetModel()))
        heads = {
            c: [t for n, t in model.items() if n.startswith("head.")] for c, model in models.items()
        }
        return {
            c: torch.cat([t.flatten() for t in head]) if head else None for c, head in heads.items()
        }


@pytest.fixture(scope="module")
def prepare(scenario_of, tmp_path_factory):
    """A plan, and `play` for it in a new folder."""
    planner = Planner()

    def make(*settings):
        plan, folder = (
            planner.plan(scenario_of(*settings)).on(Device()),
            tmp_path_factory.mktemp("o"),
        )
        store = Store(folder)
        create_tables(store)
        return SimpleNamespace(plan=plan, folder=folder, play=partial(play, plan, store))

    return make


def finish(run, clients=local_executor):
    list(run.play(clients))
    results = fedtap.load_results(run.folder)
    assert results.runs.status.tolist() == ["done"], results.runs.error[0]
    return results


@pytest.fixture(scope="module")
def inline(prepare):
    """Each method's uninterrupted run in this process."""

    @cache
    def run(name):
        made = prepare(name)
        made.tap = Tap()
        made.results = finish(made, made.tap.start)
        made.tap.unchanged = all(torch.equal(*pair) for pair in made.tap.copies)
        made.tap.copies.clear()
        return made

    return run


@pytest.fixture(scope="module")
def in_actors(private_ray, tiny, thrift, staged, staged_thrift, names, tmp_path_factory):
    """All the dense methods' runs, or all the class-incremental ones', from one sweep."""

    @cache
    def sweep(is_staged):
        path, small = (staged, staged_thrift) if is_staged else (tiny, thrift)
        listed = ", ".join(name.removeprefix("stages/") for name in names[is_staged])
        settings = [f"scenario={path}", "seeds=[0]", f"space.method.name=[{listed}]"]
        settings += ["execution.workers=2", "max_concurrent=1", *{*chain(*small.values())}]
        settings += ["data.holdout=0.3"] * is_staged
        return fedtap.sweep("methods", settings, out=tmp_path_factory.mktemp("sweep"), quiet=True)

    return sweep


def test_a_run_resumed_after_every_round_equals_an_uninterrupted_one(
    method, inline, prepare, assert_identical
):
    """Two clients leave after round 2, one joins in round 4, and one returns in round 5.

    With stages, the second begins in round 3.
    """
    run = prepare(method, "execution.checkpoint_every=1")
    for stop in range(1, run.plan.config["rounds"]):
        playing = run.play()
        assert next(step.round for step in playing if not step.note) == stop
        playing.close()
    assert_identical(finish(run), inline(method).results)


def test_lone_clients_empty_rounds_and_zero_updates_work(dense, prepare):
    """Also in mixed precision, and with task names of one's own."""
    tasks = (
        "{roads: {label: semseg, presence: [[1, 2], [5, 5]]}, edge: [[2, 2], [5, 5]],"
        " parts: [[2, 2]], height: {label: depth, presence: [[4, 5]]}}"
    )
    run = prepare(dense, f"tasks={tasks}", "train.precision=bfloat16", "train.samples_per_round=4")
    tap = Tap(zero_updates=True)
    results = finish(run, tap.start)
    assert results.rounds.participants.tolist() == [1, 3, 0, 1, 3]
    assert results.rounds.loc[2, ["bytes_up", "bytes_down"]].tolist() == [0, 0]
    assert all(tensor.isfinite().all() for tensor, _ in tap.copies)
    assert all(tensor.dtype != torch.bfloat16 for tensor, _ in tap.copies)
    assert results.metrics.query("final and split == 'test' and metric == 'score'").shape[0] == 4


def test_only_what_is_declared_leaves_a_client(method, inline):
    run = inline(method)
    own = open_plan(run.plan).method()
    assert "head" not in own.shares
    for _, _, upload in run.tap.up:
        assert set(own.shares) <= set(upload) <= {*own.shares, *own.reports, "encoder.statistics"}
        assert all(upload[part].shape == own.initial[part].shape for part in own.shares)
    for action, before, after, answer in run.tap.heads:
        if action is Train:
            sent = b"".join(tensor.numpy().tobytes() for tensor in answer.message.values())
            assert after.numpy().tobytes() not in sent
            assert (after - before).numpy().tobytes() not in sent


def test_only_training_changes_a_head(method, inline):
    for action, before, after, _ in inline(method).tap.heads:
        assert torch.equal(before, after) == (action is Receive)


def test_reported_bytes_are_those_of_the_messages(method, inline):
    run = inline(method)
    rounds = run.results.rounds
    for row in rounds.itertuples():
        messages = [m for round, _, m in run.tap.up if round == row.round]
        assert row.bytes_up == sum(t.nbytes for message in messages for t in message.values())
    sent = sum(t.nbytes for _, _, message in run.tap.down for t in message.values())
    assert sent / 2 <= rounds.bytes_down.sum() <= sent


@pytest.mark.parametrize("when", ["before-aggregation", "after-aggregation"])
def test_nothing_is_forgotten_while_nobody_trains(dense, when, prepare):
    tasks = "tasks={sal: [[1, 1], [3, 3]], semseg: [[1, 1], [3, 3]], depth: [[1, 1], [3, 3]]}"
    run = prepare(dense, tasks, "rounds=4", f"eval.when={when}", "train.samples_per_round=4")
    forgetting = finish(run).metrics.query("metric == 'forgetting'")
    assert forgetting.value.tolist() == [0] * 6


def test_no_message_is_changed_once_sent(method, inline):
    assert inline(method).tap.unchanged


def test_a_saved_model_reproduces_its_score(dense, inline):
    run = inline(dense)
    setup = open_plan(run.plan)
    scores = run.results.metrics.query("final and split == 'test' and metric == 'score'")
    assert len(scores) == 4
    for row in scores.itertuples():
        model = fedtap.load_model(run.folder / model_file(run.plan.run_id, row.client))
        data, indices = setup.scored_images(setup.members[row.client], "test", whole=True)
        images, truth = ([data.get(field, i) for i in indices] for field in ("image", row.task))
        meter = model.task.meter()
        meter.update(model(images), as_target(truth, torch.device("cpu")))
        assert meter.compute()["score"] == pytest.approx(row.value, abs=1e-4)


def test_a_lone_client_with_zero_updates_works_in_stages(stagewise, prepare):
    """Also in mixed precision, with augmentation, and without a hold-out."""
    settings = ["clients_per_task=1", "rounds=2", "data.holdout=0", "train.precision=bfloat16"]
    run, tap = prepare(stagewise, *settings, "data.augment.area=[0.5, 1]"), Tap(zero_updates=True)
    assert finish(run, tap.start).runs.score.between(0, 100).all()
    assert all(t.isfinite().all() and t.dtype != torch.bfloat16 for t, _ in tap.copies)


def test_a_saved_classifier_reproduces_its_score(stagewise, inline):
    run = inline(stagewise)
    setup = open_plan(run.plan)
    model = fedtap.load_model(run.folder / model_file(run.plan.run_id, 1))
    data, indices = setup.dataset.train, setup.division.lessons[1][-1].test
    guesses = model([data.get("image", index) for index in indices]).argmax(dim=1)
    hits = [f"/{model.classes[g]}/" in data.ids[i] for g, i in zip(guesses, indices, strict=True)]
    scores = run.results.metrics.query("client == 1 and split == 'test' and metric == 'accuracy'")
    assert scores.value.iloc[-1] == pytest.approx(100 * sum(hits) / len(hits))


@pytest.mark.parametrize("is_staged", [False, True])
def test_no_two_methods_give_the_same_outcome(is_staged, names, inline):
    # Where clients take equally many steps, FedNova is FedAvg. Two MaT-FL clients stay apart.
    names = [name for name in names[is_staged] if name not in ("fednova", "stages/matfl")]
    outcomes = {name: inline(name).results.metrics.value.tolist() for name in names}
    assert [pair for pair in combinations(names, 2) if outcomes[pair[0]] == outcomes[pair[1]]] == []


def test_actors_equal_inline(method, inline, in_actors, assert_identical):
    run = inline(method)
    assert_identical(in_actors("/" in method).select([run.plan.run_id]), run.results)


def test_all_optimisers_absences_and_drift_work_together_and_resume(
    method, prepare, assert_identical
):
    settings = ["server.optimizer=yogi", "train.optimizer=sgd", "train.momentum=0.5"]
    settings += ["train.epochs=1", "train.reset_optimizer=false", "dropout=0.4", "eval.every=0"]
    settings += ["drift={classes: {}, appearance: {}}", "execution.checkpoint_every=1"]
    if "/" in method:  # the second client misses the second stage's first round
        settings += ["tasks.class.clients.1.presence=[[1, 1], [4, 4]]"]
    else:
        settings += ["data.train_images=30", "data.partition=dirichlet", "data.holdout=0"]
    whole, resumed = prepare(method, *settings), prepare(method, *settings)
    playing = resumed.play()
    assert [next(playing).round for _ in range(3)] == [1, 2, 3]
    playing.close()
    assert_identical(finish(resumed), finish(whole))
