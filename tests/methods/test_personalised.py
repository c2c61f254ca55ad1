"""MOCHA, MaT-FL and FedHCA²."""

import math

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from scipy.spatial.distance import pdist, squareform

from fedtap.methods.fedhca2 import conflict_averse, cross_attention
from fedtap.methods.matfl import cosine_distances
from fedtap.methods.mocha import relationship
from fedtap.methods.vectors import gram

approx = pytest.approx
PERSONALISED = ["mocha", "matfl", "fedhca2"]


@pytest.mark.parametrize("name", PERSONALISED)
def test_a_newcomer_takes_the_participants_mean_and_a_returner_keeps_its_own(name, by_hand):
    run = by_hand(name)
    run.play(0, 2, 3)
    run.play(2)
    own = [client.learner.weights["encoder"].clone() for client in run.clients]
    run.open(0, 1, 2)
    now = [client.learner.weights["encoder"] for client in run.clients]
    assert torch.equal(now[0], own[0])
    assert not torch.equal(own[0], own[2])
    torch.testing.assert_close(now[1], (own[0] + own[2]) / 2, atol=1e-6, rtol=0)


def test_a_newcomer_who_finds_nobody_takes_the_mean_of_earlier_clients(toy_server, uploads):
    server = toy_server("matfl", ["a", "b", "c"])
    server.open_round(1, [0, 1], [0, 1])
    server.aggregate(1, uploads(encoder=[[2, 0], [0, 4]]))
    assert server.open_round(3, [2], [2])[2]["encoder"].tolist() == [2, 3]


def test_mochas_relationship_starts_uniform_and_then_follows_the_square_root():
    assert relationship(torch.zeros(3, 3).double(), 1e-3).numpy() == approx(3 * np.eye(3))
    products = np.array([[4.0, 1, 0], [1, 2, -1], [0, -1, 3]])
    root = sqrtm(products + 1e-3 * 3 * np.eye(3))
    expected = np.linalg.inv(root / root.trace())
    assert relationship(torch.from_numpy(products), 1e-3).numpy() == approx(expected)


def test_mochas_penalty_has_the_gradient_of_the_trace_term(by_hand):
    run = by_hand("mocha", "method.strength=0.6")
    run.play(0, 2, 3)
    assert all(set(message) == {"centre", "pull"} for message in run.open(0, 2, 3).values())
    encoders = torch.stack([run.clients[c].learner.weights["encoder"] for c in (0, 2, 3)], dim=1)
    offsets = (encoders - run.server.initial["encoder"][:, None]).double().requires_grad_()
    omega = relationship((offsets.T @ offsets).detach(), 1e-3)
    (0.6 / 3 / 2 * (offsets @ omega * offsets).sum()).backward()
    _, gradient = run.penalty(2)
    assert gradient["encoder"].abs().max() > 1e-3
    torch.testing.assert_close(gradient["encoder"].double(), offsets.grad[:, 1], atol=1e-6, rtol=0)
    assert not gradient["decoder"].any()
    assert not any(run.finish().values())


def test_matfl_measures_cosines_between_deviations_from_the_mean():
    encoders = 5 + torch.randn(5, 7, generator=torch.Generator().manual_seed(0))
    expected = squareform(pdist((encoders - encoders.mean(dim=0)).numpy(), "cosine"))
    assert cosine_distances(gram(list(encoders))).numpy() == approx(expected, abs=1e-6)


def test_a_matfl_client_at_the_mean_is_equally_far_from_all():
    distances = cosine_distances(gram(list(torch.tensor([[1.0, 7], [2, 7], [3, 7]]))))
    assert distances.numpy() == approx(np.array([[0, 1, 2], [1, 0, 1], [2, 1, 0]]))


def test_matfl_groups_by_encoders_not_by_updates(toy_server, uploads):
    server = toy_server("matfl", list("abcd"))
    server.open_round(1, range(4), range(4))
    sent = server.aggregate(1, uploads(encoder=[[9, 1], [1, 9], [7, 1], [1, 7]]))
    assert [sent[c]["encoder"].tolist() for c in range(4)] == [[9, 2], [2, 9], [9, 2], [2, 9]]
    sent = server.aggregate(2, uploads(encoder=[[1, 0], [1, 0], [0, 1], [0, 1]]))
    assert [sent[c]["encoder"].tolist() for c in range(4)] == [[9.5, 2.5], [2.5, 9.5]] * 2


def test_matfl_sends_nothing_to_a_client_alone_in_its_group(toy_server, uploads):
    server = toy_server("matfl", list("abc"))
    server.open_round(1, range(3), range(3))
    assert server.aggregate(1, uploads(encoder=[[9, 0], [0, 9]])) == {}
    assert set(server.aggregate(2, uploads(encoder=[[0, 0], [0, 0], [8, 0]]))) == {0, 2}


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_the_conflict_averse_update_is_the_best_for_the_worst_off_client(scale):
    """CAGrad's primal problem, by brute force: max over ‖d − g‖ ≤ c‖g‖ of min ⟨d, Δ_i⟩."""
    updates = torch.tensor([[3.0, 1], [-2, 2], [1, 3]]).double()
    g, angles = updates.mean(dim=0), torch.linspace(0, 2 * math.pi, 100_000).double()
    circle = g + 0.4 * g.norm() * torch.stack([angles.cos(), angles.sin()], dim=1)
    best = circle[(circle @ updates.T).min(dim=1).values.argmax()]
    found = conflict_averse(gram(list(scale * updates)), 0.4) @ updates
    assert found.tolist() == approx((best / 1.16).tolist(), abs=1e-3)


def test_cross_attention_is_scaled_dot_product_attention_per_tensor():
    updates = torch.randn(3, 9, generator=torch.Generator().manual_seed(0))
    attend = torch.nn.functional.scaled_dot_product_attention
    expected = torch.cat([attend(x, x, x) for x in updates.split([4, 5], dim=1)], dim=1)
    found = cross_attention(list(updates), [slice(0, 4), slice(4, 9)])
    torch.testing.assert_close(torch.stack(found), expected)


def test_fedhca2_adds_its_share_of_u_to_the_tasks_mean_update(toy_server, uploads):
    """The updates are parallel, so U = 1.4·g/1.16. Clients 0 and 2 share a task."""
    server = toy_server("fedhca2", ["a", "b", "a"])
    server.open_round(1, range(3), range(3))
    sent = server.aggregate(1, uploads(encoder=[[1, 0], [5, 0], [3, 0]], decoder=[[2] * 4] * 3))
    share = 0.1 * 1.4 * 3 / 1.16
    assert [sent[c]["encoder.step"][0] for c in range(3)] == approx(
        [2 + share, 5 + share, 2 + share]
    )
    assert sent[1]["decoder.step"].tolist() == approx([2.2] * 4)


def test_fedhca2s_hyper_weights_follow_sgd_on_the_last_aggregation(toy_server, uploads):
    """With one client and c = 0, U and A are its own last update."""
    server = toy_server("fedhca2", ["a"], c=0)
    server.open_round(1, [0], [0])
    hyper = torch.full((3,), 0.1, requires_grad=True)
    sgd = torch.optim.SGD([hyper], lr=0.01, momentum=0.9, weight_decay=1e-4)
    updates = torch.randn(4, 3, 2, generator=torch.Generator().manual_seed(0))
    for round, update in enumerate(updates):
        if round:
            sgd.zero_grad()
            (hyper[:, None] * updates[round - 1]).backward(-update)
            sgd.step()
        message = {"encoder": update[0], "decoder": update[1:].flatten()}
        sent = server.aggregate(round + 1, {0: message})[0]
        steps = torch.cat([sent["encoder.step"], sent["decoder.step"]]).view(3, 2)
        torch.testing.assert_close(steps, update * (1 + hyper.detach()[:, None]))
    assert (hyper - 0.1).abs().min() > 1e-3


def test_fedhca2s_hyper_weights_stay_in_range_and_rest_after_a_pause(toy_server, uploads):
    server = toy_server("fedhca2", ["a"], c=0)
    server.open_round(1, [0], [0])
    server.aggregate(1, uploads(encoder=[[99, 0]], decoder=[[99, 0, 0, 0]]))
    turned = uploads(encoder=[[99, 0]], decoder=[[-99, 0, 0, 0]])
    server.aggregate(2, turned)
    learned = server.state["hyper"].clone()
    assert learned[0].tolist() == approx([1, 0, 0.1], abs=1e-6)
    server.aggregate(4, turned)
    assert torch.equal(server.state["hyper"], learned)
