import math

import pytest
import torch
import torch.nn.functional as F

from fedtap.methods.blocks.pool import KeyValuePool
from fedtap.methods.blocks.prototypes import contrastive, select_best
from fedtap.methods.fedta import AnchoredNetwork, pooled
from fedtap.models.initial import initial_network
from fedtap.models.settings import ModelSettings

approx = pytest.approx


def test_a_query_picks_its_key_by_cosine_and_only_that_key_learns():
    pool = KeyValuePool(2, torch.tensor([[10.0], [20], [30]]))
    pool.keys.data = torch.tensor([[100.0, 0], [0, 1], [-1, 0]])
    queries = torch.tensor([[3.0, 4], [4, 3]], requires_grad=True)
    assert pool(queries).tolist() == [[20], [10]]
    loss = pool.key_loss(queries)
    loss.backward()
    assert loss.item() == approx(0.2)
    assert pool.keys.grad.any(dim=1).tolist() == [True, True, False]
    assert queries.grad is None


def test_the_best_prototype_is_the_least_like_other_classes():
    rows = torch.tensor([[3.0, 4], [0, 2], [1, 0]])
    chosen = select_best({"a": list(rows[:2]), "b": [rows[2]]})
    assert chosen["a"].prototype.tolist() == [0, 2]
    assert chosen["a"].similarity == approx((1 + 1 + 0) / 3)
    assert chosen["b"].similarity == approx((0.6 + 0 + 1) / 3)


def test_infonce_by_hand():
    loss = contrastive(torch.tensor([[3.0, 4]]), 2 * torch.eye(2), torch.tensor([0]), 0.2)
    assert loss.item() == approx(-math.log(math.exp(3) / (math.exp(3) + math.exp(4))))


@pytest.mark.parametrize(
    ("encoder", "embedding"),
    [
        ("small", "stages.0.1"),
        ("resnet18", "body.bn1"),
        ("swin_tiny_patch4_window7_224", "body.patch_embed.norm"),
    ],
)
def test_the_chosen_vector_is_added_to_every_patch(encoder, embedding):
    settings = ModelSettings(encoder=encoder, pretrained=False, decoder_width=4)
    network = AnchoredNetwork(initial_network(settings, (40, 72), 0, 0, 1, 2), 10, 5, False).eval()
    images, layer = torch.randn(2, 3, 40, 72), network.encoder.get_submodule(embedding)
    with torch.no_grad():
        assert all(map(torch.equal, network.encode(images), network.encoder(images)))
        network.enhancement.values.normal_()
        enhanced, vectors = network.encode(images), network.enhancement(network.mean_patch)
        vectors = vectors[:, None, None] if "swin" in encoder else vectors[..., None, None]
        with layer.register_forward_hook(lambda *call: call[-1] + vectors):
            assert all(map(torch.equal, enhanced, network.encoder(images)))
        assert network(images).prediction.shape == (2, 2, 40, 72)


def test_the_task_loss_trains_vectors_and_anchors(by_hand):
    client = by_hand("fedta").clients[0]
    network = client.learner.network
    network(next(client.batches()).images).prediction.square().mean().backward()
    for pool in (network.enhancement, network.tail):
        assert pool.values.grad.any()
        assert pool.keys.grad is None


def test_the_penalty_is_the_key_losses_and_then_also_infonce(by_hand):
    run = by_hand("fedta")
    run.play(0, 2)
    run.open(1, 2)
    for id, has_prototype in ((1, False), (2, True)):
        value, gradient = run.penalty(id)
        client = run.clients[id]
        network = client.learner.network
        q = pooled(network(next(client.batches()).images).features)
        expected = 0.1 * (
            network.enhancement.key_loss(network.mean_patch) + network.tail.key_loss(q)
        )
        if has_prototype:  # of sal, against that of depth, which has left
            mixed = torch.cat([F.normalize(q), F.normalize(network.tail(q))], dim=1)
            prototypes = torch.stack([run.server.state["prototypes"][t] for t in ("depth", "sal")])
            expected = expected + contrastive(mixed, prototypes, torch.ones(4).long(), 0.2)
        assert value == approx(expected.item())
        assert gradient["enhancement"].any()
        assert network.tail.keys.grad.any()
        assert network.tail.values.grad.any() == has_prototype
        assert not gradient["encoder"].any()


@pytest.mark.parametrize(("setting", "offers"), [("freeze_after=4", 4), ("threshold=1.1", 1)])
def test_a_frozen_prototype_is_neither_offered_nor_sent_again(by_hand, setting, offers):
    run = by_hand("fedta", f"method.{setting}", "train.samples_per_round=4")
    for round in range(offers + 1):
        run.open(0, 2)
        sent = run.finish()
        assert ("prototype" in run.uploads[0]) == ("prototype/sal" in sent[0]) == (round < offers)
    assert set(run.open(1)[1]) == {"encoder", "enhancement", "prototype/depth", "prototype/sal"}


def test_a_frozen_encoder_neither_learns_nor_travels(by_hand):
    run = by_hand("fedta", "method.freeze_encoder=true")
    network = run.clients[0].learner.network
    before = [parameter.clone() for parameter in network.encoder.parameters()]
    assert set(run.play(0)[0]) == {"enhancement"}
    assert set(run.uploads[0]) == {"enhancement", "prototype"}
    assert all(map(torch.equal, before, network.encoder.parameters()))
    assert network.enhancement.values.any()
