"""The methods that train their encoder."""

import math

import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.distributions import Normal, kl_divergence

from fedtap.methods.blocks.generator import moments
from fedtap.methods.incremental.mfcl import gaussian_divergence, roughness, sameness
from fedtap.methods.incremental.target import disagreement
from fedtap.methods.messages import Upload
from fedtap.models.batch_norm import layers, recording, statistics

approx = pytest.approx


def merged(by_hand, name):
    """The global step and statistics, where client 1 has thrice the images and twice the steps."""
    server = by_hand(f"stages/{name}").server
    server.state |= {"encoder": {"all": torch.ones(2)}, "decoder": {"all": torch.ones(1)}}
    values = [([4, 0], [8], 2, [2.0], 10), ([0, 8], [0], 4, [6.0], 30)]
    for client, (*row, stored, weight) in enumerate(values):
        named = zip(("encoder", "decoder", "steps"), row, strict=True)
        server.arrived[client] = upload = Upload({n: torch.tensor(v).float() for n, v in named})
        server.last_weights[client], upload.statistics = weight, {"encoder": torch.tensor(stored)}
    sent = server.aggregate(1, server.arrived)[0]
    return {name.rpartition(".")[2]: tensor.tolist() for name, tensor in sent.items()}


def test_fedavg_weights_by_sample_count(by_hand):
    assert merged(by_hand, "fedavg") == {"encoder": [2, 7], "decoder": [3], "statistics": [5]}


def test_fednova_averages_updates_per_step_and_statistics_plainly(by_hand):
    """Σ p·a = 3.5, so the updates count 3.5·¼/2 and 3.5·¾/4."""
    expected = {"encoder": [1 + 1.75, 1 + 5.25], "decoder": [1 + 3.5], "statistics": [5]}
    assert merged(by_hand, "fednova") == expected


def test_clients_report_their_work_and_end_a_round_with_one_model(by_hand):
    run = by_hand("stages/fednova", "train.epochs=2")
    run.play(0, 1)
    for client, upload in run.uploads.items():
        assert upload.weight == len(run.problem.division.lessons[client][0].train)
        assert upload["steps"] == len(list(run.clients[client].batches()))
        assert upload["steps"] == 2 * math.ceil(upload.weight / 8)
    one, other = (client.learner for client in run.clients)
    assert torch.equal(one.weights.vector, other.weights.vector)
    assert not torch.equal(
        run.uploads[0].statistics["encoder"], run.uploads[1].statistics["encoder"]
    )
    assert torch.equal(statistics(one.network), run.server.state["encoder.statistics"]["all"])


def test_fednova_counts_each_gradient_as_often_as_momentum_adds_it(by_hand):
    """In three steps at ρ = ½: 1¾, 1½ and 1 times."""
    sgd = "train.optimizer=sgd", "train.momentum=0.5", "train.reset_optimizer=true"
    run = by_hand("fednova", *sgd, "train.samples_per_round=12")
    run.play(0)
    assert run.uploads[0]["steps"] == 4.25


def test_a_client_that_comes_late_to_a_stage_gets_the_replay_once(by_hand):
    run = by_hand("stages/target")
    run.play(0, 1)
    run.play(0, 1)
    images, sent = run.play(0)[0]["images"], run.play(0, 1)
    assert set(sent) == {1} and sent[1]["images"] is images and "teacher" in run.clients[1].memory


def test_fedprox_pulls_the_whole_network_back(by_hand):
    run = by_hand("stages/fedprox", "method.mu=0.5")
    run.open(0, 1)
    weights = run.clients[0].learner.weights
    run.clients[0].start = {part: weights[part] - 2 for part in ("encoder", "decoder")}
    value, gradient = run.penalty(0)
    assert value == approx(len(weights.vector), rel=1e-4)
    assert all(torch.allclose(part, torch.tensor(1.0)) for part in gradient.values())


def in_second_stage(by_hand, name):
    """After round 3; also returns the global model that ended stage 1, and round 3's downloads."""
    run = by_hand(f"stages/{name}")
    run.play(0, 1)
    assert run.play(0, 1) == {} and run.method.penalty(run.clients[0], None, None) is None
    old = run.method.fresh_network().eval()
    old.load_state_dict(run.clients[0].learner.network.state_dict())
    return run, old, run.play(0, 1)


def soft_cross_entropy(logits, known, classes):
    return F.cross_entropy(logits[:, classes] / 2, (known[:, classes] / 2).softmax(dim=1))


def test_fedlwf_distils_the_old_classes_from_the_model_that_ended_the_last_stage(by_hand):
    run, old, downloads = in_second_stage(by_hand, "fedlwf")
    client, masks = run.clients[1], run.problem.curriculum.masks
    network, batch = client.learner.network, next(client.batches())
    output = network(batch.images)
    assert downloads == {}
    assert (output.prediction.softmax(dim=1)[0] > 0).tolist() == masks[1, 1].tolist()
    logits, known = network.decoder(output.features[0]), old(batch.images).prediction
    expected = 3 * soft_cross_entropy(logits, known, masks[0, 0] | masks[1, 0])
    assert run.method.penalty(client, batch, output).item() == approx(expected.item(), rel=1e-5)


def test_target_distils_on_the_servers_images(by_hand):
    run, old, downloads = in_second_stage(by_hand, "target")
    images, client = downloads[0]["images"], run.clients[0]
    assert (images.shape, images.dtype) == ((8, 3, 8, 8), torch.uint8)
    client.memory["images"], network = images[:1], client.learner.network.eval()
    shown = run.method.as_real(images[:1] / 255)
    logits, known = network(shown).prediction, old(shown).prediction
    expected = 25 * soft_cross_entropy(logits, known, run.problem.curriculum.old(3))
    assert run.penalty(0)[0] == approx(expected.item(), rel=1e-4)


def test_targets_generator_lowers_its_loss_and_moves_its_noise(by_hand):
    run = by_hand("stages/target")
    run.play(0, 1)
    server, losses = run.server, []
    server.teach_with_global(3)

    def loss(images):
        losses.append(server.synthesis_loss(torch.tensor([0, 1, 2, 0]), None, images))
        return losses[-1]

    torch.manual_seed(0)
    noise = server.noise(4)
    before, best = noise.clone(), server.generator().fit(noise, loss, 8, 0.01)
    assert min(losses).item() == approx(loss(best).item()) and losses[-1] < losses[0]
    assert not torch.equal(noise, before)


def test_the_adversarial_term_counts_only_images_with_one_verdict():
    teacher = torch.tensor([[0.9, 0.1], [0.9, 0.1]]).log()
    student = torch.tensor([[0.6, 0.4], [0.2, 0.8]]).log()
    expected = (0.9 * math.log(0.9 / 0.6) + 0.1 * math.log(0.1 / 0.4)) / 2
    assert disagreement(teacher, student).item() == approx(expected)


def test_recorded_inputs_line_up_with_the_stored_statistics():
    network = nn.Sequential(nn.BatchNorm2d(3), nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2))
    for layer in layers(network):
        layer.momentum = 1
    with recording(network) as maps:
        network(3 + 2 * torch.randn(8, 3, 32, 32))
    assert torch.allclose(moments(maps), statistics(network), atol=2e-3)


def test_mfcls_generator_terms_against_references():
    assert sameness(torch.tensor([[50.0, 0, 0, 0], [0, 50, 0, 0]])).item() == approx(0.5)

    maps = [torch.randn(4, 1, 5, 5), 2 * torch.randn(4, 2, 3, 3)]
    stored, (mean, variance) = torch.tensor([[1.0, 0, -1], [1, 2, 3]]), moments(maps)
    each = kl_divergence(Normal(stored[0], stored[1].sqrt()), Normal(mean, variance.sqrt()))
    assert gaussian_divergence(maps, stored).item() == approx(
        (each[0] + each[1:].mean()).item() / 2, 1e-5
    )

    images = torch.rand(2, 3, 9, 9)
    blurred = gaussian_filter(images.numpy(), 1, mode="mirror", radius=2, axes=(2, 3))
    assert roughness(images).item() == approx(((images.numpy() - blurred) ** 2).mean(), 1e-5)


def test_mfcl_tunes_the_head_on_replay_and_holds_the_features(by_hand):
    run, old, downloads = in_second_stage(by_hand, "mfcl")
    client, curriculum = run.clients[0], run.problem.curriculum
    network, batch = client.learner.network.eval(), next(client.batches())
    generator = run.method.generator()
    weights = type(client.learner.weights)(generator).vector.detach()
    weights.copy_(downloads[0]["generator"])

    torch.manual_seed(0)
    images = torch.cat([batch.images, run.method.as_real(generator(run.method.noise(4)))])
    was = torch.from_numpy(curriculum.old(3))
    so_far = was | torch.from_numpy(curriculum.masks[0, 1])
    new, known = network(images), old(images)
    labels = torch.cat([batch.target, was.nonzero()[known.prediction[-4:, was].argmax(1), 0]])
    tuning = F.cross_entropy(new.prediction.masked_fill(~so_far, -math.inf), labels)
    moved = (new.features[0] - known.features[0]) @ old.decoder.weight[was].T

    torch.manual_seed(0)
    assert run.penalty(0)[0] == approx((tuning + 0.1 * moved.square().mean()).item(), rel=1e-4)
    run.method.options = run.method.options.model_copy(update={"distillation_weight": 0})
    gradient = run.penalty(0)[1]
    assert gradient["decoder"].any() and not gradient["encoder"].any()
