"""Counts, amounts, shared heads, and clients with more than one task."""

from copy import deepcopy

import pytest
import torch

import fedtap
from fedtap import InputError
from fedtap.config.layers import load_scenario
from fedtap.federation.client import Client
from fedtap.federation.planner import Planner
from fedtap.members import members

BOTH = "tasks={sal: {count: 2, names: [both]}, depth: {names: [both]}}"


def models(folder):
    paths = sorted(folder.glob("models/*/*"))
    return [fedtap.load_model(path).network for path in paths]


def equal(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


def test_counts_spans_and_names(tiny):
    tasks = (
        "tasks={sal: {count: 5, names: [a], clients: {2-4: {presence: new}, 3: {amount: 2}}},"
        " depth: {count: 2, names: [b, a]}}"
    )
    found = members(scenario := load_scenario(tiny, [tasks]))
    assert [m.client for m in found] == [0, 1, 1, 3, 4, 5, 6] and scenario.clients == 6
    assert [(m.first, m.amount) for m in found[3:]] == [(1, 1), (4, 1), (4, 2), (4, 1)]


def test_amounts_divide_the_images_and_weight_the_mean(tiny):
    settings = [
        "tasks={sal: {count: 3, clients: {0: {amount: 4}}}}",
        "train.samples_per_round=null",
    ]
    problem = Planner().problem(load_scenario(tiny, settings))
    shares = [set(problem.shard(member).indices) for member in problem.members]
    assert list(map(len, shares)) == [36, 9, 9] and len(set.union(*shares)) == 54
    assert [problem.loader(m, 1, None).samples for m in problem.members] == [36, 9, 9]
    drawing = Planner().problem(load_scenario(tiny, settings[:1]))
    assert [drawing.weight(m, drawing.loader(m, 1, None)) for m in drawing.members] == [36, 9, 9]


@pytest.mark.parametrize(
    "method", ["fedavg", "fedtap method.integration=prototype-only method.M=1"]
)
def test_shared_heads_give_one_global_model(method, run_tiny, tmp_path):
    settings = ["tasks={sal: active}", "clients_per_task=3"]
    settings += f"method.name={method} rounds=2".split()
    shared = run_tiny(*settings, "server.average_heads=true", out=tmp_path / "shared")
    private = run_tiny(*settings, "eval.when=after-aggregation", out=tmp_path / "private")
    first, *others = models(tmp_path / "shared")
    assert all(equal(first, other) for other in others)
    assert not equal(*models(tmp_path / "private")[:2])
    head = 4 * sum(weight.numel() for weight in first.head.parameters())
    for column in ("bytes_up", "bytes_down"):
        assert set(shared.rounds[column] - private.rounds[column]) == {3 * head}


def test_the_shared_head_is_the_weighted_mean(run_tiny, tmp_path):
    settings = ["tasks={sal: {count: 2, clients: {0: {amount: 2}}}}", "train.epochs=1", "rounds=1"]
    settings += ["method.name=fedavg"]
    run_tiny(*settings, "eval.when=after-aggregation", out=tmp_path / "private")
    run_tiny(*settings, "server.average_heads=true", out=tmp_path / "shared")
    large, small = (model.head.weight for model in models(tmp_path / "private"))
    torch.testing.assert_close(models(tmp_path / "shared")[0].head.weight, (2 * large + small) / 3)


def test_a_client_s_tasks_train_as_one_multi_task_network_does_in_plain_torch(tiny):
    settings = [BOTH, "method.name=fedprox", "method.mu=2", "train.optimizer=sgd", "train.lr=0.001"]
    problem = Planner().problem(load_scenario(tiny, [*settings, "train.momentum=0.5"]))
    method, clients = problem.method(), []
    for member in problem.members[:2]:
        clients.append(Client(problem, method, member.task, torch.device("cpu")))
        clients[-1].load(member, 1, clients[-1].state())
    depth, sal = (problem.network(task) for task in ("depth", "sal"))
    sal.encoder = depth.encoder
    whole = torch.nn.ModuleList([depth, sal])
    held = [*depth.encoder.parameters(), *depth.decoder.parameters(), *sal.decoder.parameters()]
    start, optimiser = deepcopy(held), torch.optim.SGD(whole.parameters(), 0.001, 0.5, 0, 1e-4)

    outcomes, losses = clients[0].train(beside=clients[1:]), []
    for batch in clients[0].batches():
        pairs = zip(
            (depth, sal), problem.tasks.values(), (batch.target, *batch.others), strict=True
        )
        losses.append(
            torch.stack([t.options.weight * t.loss(n(batch.images)[0], y) for n, t, y in pairs])
        )
        distance = sum((now - then).square().sum() for now, then in zip(held, start, strict=True))
        optimiser.zero_grad()
        (losses[-1].sum() + distance).backward()
        optimiser.step()
    assert len(losses) == 2
    assert [own.loss for own in outcomes] == pytest.approx(
        torch.stack(losses).mean(0).tolist(), 1e-4
    )
    for client, network in zip(clients, whole, strict=True):
        torch.testing.assert_close(client.learner.network.state_dict(), network.state_dict())


@pytest.mark.parametrize("method", ["fedavg", "fedtap", "matfl", "mocha", "fedhca2", "local"])
def test_its_tasks_keep_one_encoder_which_travels_once(method, run_tiny, tmp_path):
    settings = f"method.name={method}", "rounds=2", "eval.when=after-aggregation"
    results = run_tiny(BOTH, *settings, out=tmp_path)
    depth, sal, _ = models(tmp_path)
    assert equal(depth.encoder, sal.encoder) and not equal(depth.head, sal.head)
    encoder, decoder = (
        4 * sum(p.numel() for p in part.parameters()) for part in (sal.encoder, sal.decoder)
    )
    sent = {"local": 0, "matfl": 2 * encoder, "mocha": 2 * encoder}.get(
        method, 2 * encoder + 3 * decoder
    )
    assert set(results.rounds["bytes_up"]) == {sent} and set(results.rounds["participants"]) == {2}
    if method in ("fedavg", "fedtap"):
        assert set(results.rounds["bytes_down"]) == {sent}


def test_a_task_that_joins_late_keeps_the_same_encoder_under_momentum(run_tiny, tmp_path):
    tasks = "tasks={sal: {names: [a]}, depth: {names: [a], presence: new}}"
    settings = "method.name=local", "server.optimizer=momentum", "eval.when=after-aggregation"
    run_tiny(tasks, *settings, out=tmp_path)
    assert equal(*(model.encoder for model in models(tmp_path)))


def test_a_client_that_changes_task_takes_its_encoder_and_its_images_along(
    run_tiny, tiny, tmp_path
):
    tasks = "tasks={sal: {names: [a], presence: [[1, 2]]}, depth: {names: [a], presence: [[3, 3]]}}"
    settings = [tasks, "rounds=3", "method.name=local", "train.optimizer=sgd", "train.lr=0.01"]
    metrics = run_tiny(
        *settings, "tasks.depth.weight=1e-9", "train.weight_decay=0", out=tmp_path
    ).metrics
    depth, sal = models(tmp_path)
    problem = Planner().problem(load_scenario(tiny, settings))
    torch.testing.assert_close(depth.encoder.state_dict(), sal.encoder.state_dict())
    assert not equal(sal.encoder, problem.network("sal").encoder)
    assert [len(problem.shard(member).indices) for member in problem.members] == [54, 54]
    assert metrics.query("metric == 'loss'")["task"].tolist() == ["sal", "sal", "depth"]


def test_what_it_forgets_of_its_old_task_is_measured_on_its_new_encoder(run_tiny):
    tasks = "tasks={sal: {names: [%s], presence: left}, depth: {names: [a], presence: [[3, 5]]}}"
    mover, stranger = (
        run_tiny(tasks % name, "method.name=local").runs["forgetting"][0] for name in "ab"
    )
    assert mover != 0 == stranger


@pytest.mark.parametrize("method", ["scaffold", "fedta"])
def test_a_method_that_cannot_train_several_tasks_says_so(method, run_tiny):
    with pytest.raises(InputError, match="cannot train a client with several tasks, as both is"):
        run_tiny(BOTH, f"method.name={method}")
