"""The frozen backbone, and the methods that prompt it."""

import math

import pytest
import torch
import torch.nn.functional as F

from fedtap.methods.blocks.prompts import PromptPool
from fedtap.methods.blocks.prototypes import choose, no_choices
from fedtap.methods.messages import Upload
from fedtap.models.backbone import Backbone
from fedtap.models.learner import Batch
from fedtap.models.settings import EncoderSettings

approx = pytest.approx


def moved(upload, pool):
    """Which entries of a pool an update of it changes: its keys, and its values."""
    keys, values = upload.split([pool.keys.numel(), pool.values.numel()])
    return [part.view(len(pool.keys), -1).any(dim=1).tolist() for part in (keys, values)]


def test_the_backbone_is_timms_and_a_prefix_extends_its_attention():
    torch.manual_seed(0)
    settings = EncoderSettings(encoder="test_vit", pretrained=False)
    backbone, images = Backbone(settings, (32, 32)), torch.randn(2, 3, 32, 32)
    body, block = backbone.body, backbone.body.blocks[0]
    normalised = images * backbone.gain + backbone.offset
    assert torch.equal(backbone.query(images), body(normalised))

    # Further tokens that only the first block sees act as a prefix of their keys and values.
    extra = torch.randn(2, 3, 64)
    prefix = torch.stack(block.attn.qkv(block.norm1(extra)).chunk(3, dim=-1)[1:], dim=1)
    tokens = torch.cat([extra, body._pos_embed(body.patch_embed(normalised))], dim=1)
    expected = body.norm(body.blocks[1:](block(tokens)[:, 3:]))
    assert torch.allclose(backbone(images, prefixes={0: prefix}), expected, atol=1e-5)
    expected = body.norm(body.blocks(tokens))[:, [3, 0, 1, 2, 4, 5, 6, 7]]
    assert torch.allclose(backbone(images, prompts=extra), expected, atol=1e-5)


def test_one_backbone_serves_all_clients_and_is_neither_saved_with_them_nor_sent(by_hand):
    run = by_hand("stages/fedvit")
    run.play(0, 1)
    one, other = (client.learner.network for client in run.clients)
    assert one.backbone is other.backbone
    assert not [name for name in run.clients[0].learner.state()["buffers"] if "backbone" in name]
    assert {name: t.numel() for name, t in run.uploads[0].items()} == {
        "decoder": 65 * 7,
    }


@pytest.mark.parametrize(("flip", "passes"), [("false", 1), ("true", 6)])
def test_features_are_computed_once_unless_images_are_augmented(by_hand, flip, passes):
    run, seen = by_hand("stages/fedvit", "method.head_epochs=3", f"data.augment.flip={flip}"), []
    run.method.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    run.play(0)
    run.play(0)
    assert sum(seen) == passes * run.clients[0].samples


@pytest.mark.parametrize(("masked", "rows"), [("false", 7), ("true", 2)])
def test_fedvit_trains_the_whole_head_unless_it_is_masked(by_hand, masked, rows):
    run = by_hand("stages/fedvit", f"method.masked={masked}")
    run.play(0)
    assert run.uploads[0]["decoder"][-7:].count_nonzero() == rows


def test_a_batch_shares_its_most_frequent_picks_in_training_alone():
    pool = PromptPool((4, 1, 2), top=2, batchwise=True)
    pool.keys.data = torch.tensor([[1.0, 0], [1, 1], [0, 1], [-1, 0]])
    queries = torch.tensor([[1.0, 0], [0, 1], [0, 2]])
    assert pool.select(queries).tolist() == [[1, 2]] * 3
    assert pool.key_loss(queries).item() == approx(-(3 * 0.5**0.5 + 2) / 3)
    assert pool.eval().select(queries).tolist() == [[0, 1], [2, 1], [2, 1]]
    assert torch.equal(pool(queries)[1], pool.values[[2, 1], 0])


def test_fedl2p_reads_the_mean_output_of_its_five_prompts_and_trains_only_those(by_hand):
    run = by_hand("stages/fedl2p", "train.batch_size=64")
    run.play(0)
    network, images = run.clients[0].learner.network, next(run.clients[0].batches()).images
    keys, values = moved(run.uploads[0]["pool"], network.pool)
    assert keys == values and sum(keys) == 5
    tokens = network.backbone(images.pixels, network.pool(images.query))
    assert tokens.shape[1] == 1 + 25 + 4
    assert torch.equal(network(images).features[-1], tokens[:, 1:26].mean(dim=1))
    assert run.penalty(0)[0] == approx(0.1 * network.pool.key_loss(images.query).item())


def test_feddualp_trains_the_stages_expert_and_tests_by_key(by_hand):
    run = by_hand("stages/feddualp")
    run.round = 2
    run.play(0)
    network, used = run.clients[0].learner.network, []
    assert moved(run.uploads[0]["experts"], network.experts) == [[False, True]] * 2
    assert run.uploads[0]["general"].view(2, -1).any(dim=1).all()

    images = next(run.clients[0].batches()).images
    network.experts.keys.data[0] = images.query[0]
    hook = lambda _, args, kwargs: used.append(kwargs["prefixes"])  # noqa: E731
    network.backbone.register_forward_pre_hook(hook, with_kwargs=True)
    network.eval()(images)
    assert list(used[0]) == [0, 1, 2, 3, 4]
    assert torch.equal(used[0][2][0].flatten(0, 1), network.experts.values[0, :10])


def test_fedmgp_trains_a_local_prefix_for_each_current_class_and_shares_none(by_hand):
    run = by_hand("stages/fedmgp", "method.fusion_epochs=20")
    run.play(0, 1)
    weights, network = run.clients[0].learner.weights, run.clients[0].learner.network
    update = weights["prefixes"] - run.server.initial["prefixes"]
    assert moved(update, network.prefixes) == [run.problem.curriculum.masks[0, 0].tolist()] * 2
    assert set(run.uploads[0]) == {"pool", "decoder"}

    def surrogate_loss():
        ((images, target),) = run.server.surrogate(1)
        return F.cross_entropy(network.decoder(network.prompted(images)), target)

    refitted = surrogate_loss()
    weights["decoder"].copy_(
        run.server.initial["decoder"] + run.server.average("decoder", run.uploads)
    )
    assert refitted < surrogate_loss()


def test_fusion_draws_one_pool_toward_the_others_output_and_keeps_its_keys(by_hand):
    run = by_hand("stages/fedta", "method.fusion_epochs=20", "method.prompts=1")
    run.play(0, 1)
    server, (network, weights) = run.server, run.server.scratch
    fused, ((images, target),) = server.state["pool"]["all"], server.surrogate(1)
    assert target.tolist() == run.problem.curriculum.current(1).nonzero()[0].tolist()
    pools = [server.initial["pool"] + upload["pool"] for upload in run.uploads.values()]
    student, teacher = sorted(pools, key=lambda pool: pool[:64].dist(fused[:64]))
    torch.testing.assert_close(student[:64], fused[:64])

    def tokens(pool):
        weights["pool"].copy_(pool)
        return network.tokens(images)

    assert (
        F.mse_loss(tokens(fused), tokens(teacher))
        < F.mse_loss(tokens(student), tokens(teacher)) / 2
    )
    torch.testing.assert_close(server.fuse({0: run.uploads[0]}, []), run.uploads[0]["pool"])


def test_fedta_uploads_each_class_mean_of_the_feature_joined_to_its_anchor(by_hand):
    run = by_hand("stages/fedta")
    run.open(0)
    client = run.clients[0]
    upload, network = client.train()[0].message, client.learner.network
    features, labels = client.features(network.prompted)
    nearest = F.cosine_similarity(features[:, None], network.tail.keys, dim=2).argmax(dim=1)
    mixed = torch.cat([features, network.tail.values[nearest]], dim=1)
    assert upload["classes"].tolist() == sorted(set(labels.tolist()))
    for label, prototype in zip(upload["classes"], upload["prototypes"], strict=True):
        assert torch.allclose(prototype, mixed[labels == label].mean(dim=0), atol=1e-6)
    assert set(upload) == {"pool", "classes", "prototypes"} and not client.memory


def test_fedtas_anchor_penalty_by_hand(by_hand):
    """F = [e₀; e₁] has cosines 1/√2 and 0 with the prototypes. Class 2 has none."""
    run = by_hand("stages/fedta", "method.anchors=1")
    client, units = run.clients[0], torch.eye(128)
    tail = client.learner.network.tail
    tail.keys.data[0], tail.values.data[0] = 3 * units[0, :64] + 4 * units[1, :64], units[1, :64]
    batch = Batch(units[[0, 0], :64], torch.tensor([5, 2]))
    assert run.method.anchor_loss(client, batch)[1].item() == approx(0.1 * 0.4)
    client.memory |= {"classes": torch.tensor([3, 5]), "prototypes": units[[7, 0]]}
    pull = math.log(1 + math.exp(-(0.5**0.5) / 0.2))
    assert run.method.anchor_loss(client, batch)[1].item() == approx(0.1 * 0.4 + pull)


@pytest.mark.parametrize(
    "settings",
    [["fedta"], ["fedta", "method.tail_anchor=false"], ["fedmgp", "server.optimizer=whiten"]],
)
def test_the_head_of_a_past_stage_is_kept(by_hand, settings):
    run = by_hand(f"stages/{settings[0]}", *settings[1:], "rounds=2")
    head = run.clients[0].learner.network.head
    run.play(0)
    first = [parameter.clone() for parameter in head.latest.parameters()]
    run.play(0)
    assert all(map(torch.equal, head.kept[0].parameters(), first))
    assert all(map(torch.equal, head.kept[1].parameters(), head.latest.parameters()))
    assert not any(map(torch.equal, head.latest.parameters(), first))


def test_a_prototype_freezes_at_the_threshold_and_then_ignores_offers():
    state, (east, north, west) = no_choices(), torch.tensor([[1.0, 0], [0, 1], [-1, 0]])
    choose(state, {0: [north, east], 1: [west]}, threshold=0.25, freeze_after=None)
    assert state["prototypes"][0].tolist() == [1, 0]  # (1 + 1 − 1)/3, against north's 2/3
    assert state["frozen"] == [1]  # (0 − 1 + 1)/3
    choose(state, {0: [north], 1: [north]}, threshold=0.25, freeze_after=None)
    assert [prototype.tolist() for prototype in state["prototypes"].values()] == [[1, 0], [-1, 0]]


def test_fedtas_ablations(by_hand):
    def download(*settings):
        server = by_hand("stages/fedta", "method.sikf=false", *settings).server
        server.state["pool"]["all"] = torch.zeros(1)
        rows = [(1, [4.0], [0, 1], [[0.0, 1], [-1, 0]]), (3, [8.0], [0], [[1.0, 0]])]
        for client, (weight, *row) in enumerate(rows):
            named = zip(("pool", "classes", "prototypes"), map(torch.tensor, row), strict=True)
            server.arrived[client] = Upload(named)
            server.last_weights[client] = weight
        return {n: t.tolist() for n, t in server.aggregate(1, server.arrived)[0].items()}

    assert download() == {"pool": [7], "classes": [0, 1], "prototypes": [[1, 0], [-1, 0]]}
    assert download("method.bgps=false")["prototypes"] == [[0.5, 0.5], [-1, 0]]
    assert download("method.tail_anchor=false") == {"pool": [7]}
