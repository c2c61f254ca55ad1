from math import e
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from fedtap import InputError
from fedtap.config.files import bundled
from fedtap.federation.tree import map_leaves
from fedtap.methods.base import Federation
from fedtap.methods.fedtap.literal import LiteralFedTAP
from fedtap.methods.fedtap.method import FedTAP
from fedtap.models.flat import FlatWeights
from fedtap.optimisers.settings import ServerSettings
from fedtap.sweeps.space import load_space


def network(width):
    parts = {part: nn.Linear(width, 1, bias=False) for part in ("encoder", "decoder")}
    for part in parts.values():
        nn.init.ones_(part.weight)
    return nn.ModuleDict(parts)


def server(kind=FedTAP, width=2, optimiser="plain", **options):
    """It is told of one task alone, so it cannot be using their names."""
    settings = ServerSettings(optimizer=optimiser)
    federation = Federation(0, 20, {}, ["any"], lambda task: network(width), server=settings)
    method = kind(kind.Options(**options), federation)
    method.prepare()
    return method


WIDTH = 2000
DIRECTIONS = torch.randn(5, WIDTH, generator=torch.Generator().manual_seed(0))


def play(method, round, clients, noise=1.0):
    """Client 100·t + i has task t. Its decoder's update scatters around that task's direction."""
    rng = torch.Generator().manual_seed(round)
    uploads = {
        client: {
            "encoder": torch.full((WIDTH,), float(client // 100)),
            "decoder": DIRECTIONS[client // 100] + noise * torch.randn(WIDTH, generator=rng),
        }
        for client in clients
    }
    return method.aggregate(round, uploads)


def clients_of(tasks, each=2):
    return [100 * task + i for task in tasks for i in range(each)]


def selections(method):
    return sorted(row["clients"] for row in method.observation.prototypes if not row["pruned"])


def decoders(method):
    return {id: own["decoder"] for id, own in method.state["pool"]["prototypes"].items()}


def test_a_printed_round_by_hand():
    method = server(LiteralFedTAP, d=2, tpl=False, apa=False)
    method.state["matrices"] = {"encoder": 2 * torch.eye(2), "decoder": torch.eye(2)}
    ids = torch.arange(2)
    method.state["pools"]["shared"].update(vectors=torch.eye(2).double(), ids=ids, added=ids)
    uploads = {
        0: {"encoder": torch.tensor([3.0, 0]), "decoder": torch.tensor([0.0, 4])},
        1: {"encoder": torch.tensor([5.0, 0]), "decoder": torch.tensor([2.0, 0])},
    }
    downloads = method.aggregate(1, uploads)
    near = e / (e + 1)  # 0.73 ≥ τ_k, so each decoder selects one prototype
    assert downloads[0]["encoder.step"].tolist() == pytest.approx([2 * near, 2 * (1 - near)])
    assert downloads[0]["decoder.step"].tolist() == [0, 2.5]
    assert downloads[1]["decoder.step"].tolist() == [1.5, 0]


def test_eq_2_adds_to_the_trained_weights():
    weights = FlatWeights(network(2))
    client = SimpleNamespace(
        learner=SimpleNamespace(weights=weights), start={"encoder": weights["encoder"].clone()}
    )
    weights["encoder"].fill_(3)
    server(LiteralFedTAP).receive(client, {"encoder.step": torch.full((2,), 10.0)})
    assert weights["encoder"].tolist() == [13, 13]


BY_HAND = {"encoder": [[3, 0], [9, 0], [0, 4]], "decoder": [[2, 0], [6, 0], [0, 8]]}


def test_a_default_round_by_hand(uploads):
    """Two prototypes, of two clients and of one. Each counts for half in the encoder."""
    method = server()
    downloads = method.aggregate(1, uploads(**BY_HAND))
    assert [d["decoder"].tolist() for d in downloads.values()] == [[5, 1], [5, 1], [1, 9]]
    assert [d["encoder"].tolist() for d in downloads.values()] == [[4, 3]] * 3

    weights = FlatWeights(network(2))
    weights["decoder"].copy_(torch.tensor([3, 1]))
    method.receive(SimpleNamespace(learner=SimpleNamespace(weights=weights)), downloads[0])
    assert weights.vector.tolist() == [4, 3, 4, 1]
    assert downloads[0]["decoder"].tolist() == [5, 1]


def test_clients_count_within_a_prototype_by_their_data(uploads):
    method = server()
    method.last_weights = {0: 30, 1: 10, 2: 1}
    download = method.aggregate(1, uploads(**BY_HAND))[0]
    assert download["decoder"].tolist() == [4, 1] and download["encoder"].tolist() == [3.25, 3]


def test_soft_attention_by_hand(uploads):
    method, near = server(tau_k=1, temperature=1, tpl=False), e / (e + 1)
    sent = uploads(encoder=[[0, 0], [0, 0]], decoder=[[1, 0], [0, 1]])
    own = near**2 + (1 - near) ** 2  # V = (near, 1 − near) and its mirror, mixed in the same way
    assert method.aggregate(1, sent)[0]["decoder"].tolist() == pytest.approx([1 + own, 2 - own])


def test_the_optimiser_moves_each_prototype_and_forgets_a_merged_one(uploads):
    method = server(optimiser="momentum")
    method.aggregate(1, uploads(**BY_HAND))
    assert method.aggregate(2, uploads(**BY_HAND))[2]["decoder"].tolist() == pytest.approx(
        [1, 24.2]
    )
    method.options = FedTAP.Options(delta_add=-1)
    method.aggregate(3, uploads(**BY_HAND))
    assert len(decoders(method)) == 1 and len(method.server_moments) == 2


@pytest.mark.parametrize("each", [2, 10])
@pytest.mark.parametrize("spare", [4, 10, 32])
def test_spare_prototypes_do_not_split_a_task(spare, each):
    method = server(width=WIDTH, M=spare)
    for round in (1, 2):
        play(method, round, clients_of(range(4), each))
        assert selections(method) == [clients_of([task], each) for task in range(4)]


def test_they_do_without_pruning_and_too_few_mix_tasks():
    for options, count in (({"M": 8, "pruning": False}, 8), ({"M": 2}, 2)):
        play(method := server(width=WIDTH, **options), 1, clients_of(range(4)))
        assert len(selections(method)) == count


def test_the_order_of_clients_does_not_matter():
    clients = clients_of(range(3), 4)
    sent = {
        c: {p: DIRECTIONS[c // 100].roll(c % 2) + c / 999 for p in FedTAP.shares} for c in clients
    }
    forward = server(width=WIDTH).aggregate(1, sent)
    backward = server(width=WIDTH).aggregate(1, dict(reversed(sent.items())))
    torch.testing.assert_close(forward, backward)


def test_two_tasks_that_join_together_get_a_prototype_each_and_a_returning_one_none():
    method, added = server(width=WIDTH), []
    for round, tasks in enumerate([[0, 1], [0], [0, 2, 3], [0, 1, 2, 3]], 1):
        play(method, round, clients_of(tasks))
        added += [round for row in method.observation.prototypes if row["added"]]
    assert added == [1, 1, 3, 3]
    assert selections(method) == [clients_of([task]) for task in range(4)]


def test_an_idle_prototype_keeps_its_decoder_for_a_returning_client_and_a_late_one():
    method = server(width=WIDTH)
    known = play(method, 1, clients_of([0, 1]))[100]["decoder"].clone()
    for round in range(2, 20):
        play(method, round, clients_of([0]))
    assert method.welcome(101)["decoder"].equal(known)
    assert method.welcome(102)["decoder"].equal(torch.ones(WIDTH))
    late = play(method, 20, [0, 1, 102])[102]
    assert late["decoder"].equal(known) and late.keys() == {"encoder", "decoder"}


def test_a_returning_client_catches_up_with_those_that_stayed():
    method = server(width=WIDTH)
    play(method, 1, clients_of([0, 1]))
    latest = play(method, 2, [0, 1, 100])[100]
    torch.testing.assert_close(method.welcome(101), {p: latest[p] for p in method.shares})


def test_a_late_client_that_is_not_recognised_at_first_is_merged_and_costs_its_task_little():
    method = server(width=WIDTH)
    for round in range(1, 21):
        play(method, round, clients_of([0], 8))
    play(method, 21, [8], noise=4)
    assert selections(method) == [[], [8]]
    for round in (22, 23):
        play(method, round, [8])
    assert selections(method) == [[8]]
    assert (method.welcome(8)["decoder"] - 1).norm() > 20 * DIRECTIONS[0].norm()


def test_a_late_client_is_recognised_though_its_task_has_since_taken_another_direction():
    method = server(width=WIDTH, delta_add=0.4)
    play(method, 1, [0, 1, 100, 101])
    for round in range(2, 30):
        onward = {"encoder": torch.zeros(WIDTH), "decoder": DIRECTIONS[4] / 2}
        known = method.aggregate(round, {0: onward, 1: onward})[0]["decoder"]
    assert torch.cosine_similarity(known - 1, DIRECTIONS[0], 0) < 0.15
    assert play(method, 30, [2])[2]["decoder"].equal(known)


def test_a_glance_barely_moves_an_idle_prototype():
    method = server(width=WIDTH, tau_k=1)
    play(method, 1, clients_of([0, 1]))
    before = decoders(method)
    play(method, 2, clients_of([0]))
    moved = sorted(float(own.dist(before[id])) for id, own in decoders(method).items())
    assert 0 < moved[0] < 0.05 * moved[1]


def test_the_state_is_an_encoder_and_a_decoder_per_prototype():
    def numbers(each):
        play(method := server(width=WIDTH, d=64), 1, clients_of(range(3), each), noise=0.1)
        sizes = []
        map_leaves(lambda leaf: sizes.append(getattr(leaf, "numel", int)()), method.state)
        return sum(sizes)

    assert numbers(2) == numbers(50) == WIDTH + (1 + 3) * (WIDTH + 2 * 64)


def test_updates_of_zero_do_no_harm(uploads):
    method, sent = server(), uploads(encoder=[[0, 0]] * 2, decoder=[[0, 0]] * 2)
    for round in (1, 2):
        assert method.aggregate(round, sent)[1]["decoder"].tolist() == [1, 1]


def test_dense_projections_that_do_not_fit_name_a_d_that_does(run_tiny):
    with pytest.raises(InputError, match=r"method.d=10000000: .* GB .* method.d=\d+ fits"):
        run_tiny("method.name=fedtap-literal", "method.d=10000000")


def test_in_a_real_run_each_task_has_one_prototype(run_tiny):
    wide = "model.decoder_width=8", "model.embedding_width=32", "clients_per_task=3"
    last = run_tiny(*wide, "eval.every=0").prototypes.query("round == 5 and not pruned")
    assert sorted(map(list, last["clients"])) == [[], [3, 4, 5], [6, 7, 8], [9, 10, 11]]


def switches():
    """Every value that a bundled ablation tries, other than the default."""
    for name in filter(lambda name: name.startswith("ablation"), bundled("tune space")):
        axes = load_space(name).axes
        kind = LiteralFedTAP if "fedtap-literal" in axes["method.name"] else FedTAP
        for key, default in kind.Options():
            values = axes.get(f"method.{key}", ()) if key != "name" else ()
            yield from ((kind, key, value) for value in values if value != default)


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [*switches(), (FedTAP, "M", 1), (FedTAP, "tau_k", 0.3), (FedTAP, "delta_add", 0.9)],
)
def test_each_switch_changes_the_downloads(kind, key, value):
    def downloads(**change):
        soft = {"tau_k": 0.8, "temperature": 0.5} if kind is FedTAP else {"d": 16}
        method = server(kind, WIDTH, **soft | change)
        for round, tasks in enumerate([range(4), range(5), range(5)], 1):
            last = play(method, round, clients_of(tasks, 3))
        return torch.cat([*last[400].values(), torch.tensor([len(last[400])])])

    assert not downloads(**{key: value}).equal(downloads())
