from copy import deepcopy
from functools import partial

import pytest
import torch

from fedtap.models.decoder import Head, task_vector
from fedtap.models.flat import FlatWeights
from fedtap.models.initial import initial_network
from fedtap.models.learner import Batch, Learner
from fedtap.models.settings import ModelSettings
from fedtap.optimisers import client
from fedtap.optimisers.settings import TrainSettings
from fedtap.tasks import TASKS
from fedtap.tasks.label import Label

DEPTH = TASKS["depth"](Label("depth"))


def adamw(decay):
    return partial(client.step, TrainSettings(weight_decay=decay))


def network(task=0, seed=0, **settings):
    return initial_network(ModelSettings(**settings), (32, 32), seed, task, tasks=3, outputs=1)


def batches(count):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 3, 32, 32), (2, 32, 32)
    return [Batch(*(torch.rand(s, generator=generator) + 1 for s in shapes)) for _ in range(count)]


@pytest.mark.parametrize(
    "encoder", ["small", "resnet18", "swin_tiny_patch4_window7_224", "vit_tiny_patch16_224"]
)
@torch.no_grad()
def test_any_encoder_takes_any_size(encoder):
    model = network(encoder=encoder, pretrained=False).eval()
    for size in ((9, 13), (120, 160)):
        prediction = model(torch.randn(1, 3, *size)).prediction
        assert prediction.shape == (1, 1, *size) and prediction.isfinite().all()


def test_clients_share_their_start_but_for_the_head_and_the_task_vector():
    first, second, reseeded = (FlatWeights(network(*place)) for place in ((0, 0), (1, 0), (0, 1)))
    assert [first[part].equal(second[part]) for part in first.parts] == [True, True, False]
    assert not any(first[part].equal(reseeded[part]) for part in first.parts)
    assert task_vector(1, 3)[0].tolist() == pytest.approx([0] * 40 + [3**0.5] * 40 + [0] * 40)


@torch.no_grad()
def test_the_task_vector_conditions_the_decoder_and_every_skip_reaches_it():
    model, images = network(), batches(1)[0].images
    features, embedding = model.encoder(images), model.decoder.embed(model.task)
    plain = model.decoder(features, embedding)
    assert (
        model.decoder(features, model.decoder.embed(task_vector(1, 3))) - plain
    ).abs().mean() > 0.01
    torch.testing.assert_close(
        model.decoder(features, embedding.expand(2, -1)), plain, atol=1e-4, rtol=0
    )
    for skip in range(4):
        changed = [map_.flip(-1) if i == skip else map_ for i, map_ in enumerate(features)]
        assert (model.decoder(changed, embedding) - plain).abs().mean() > 0.01


def test_flat_training_equals_torchs_adamw_across_rounds():
    learner, reference = Learner(network().double(), DEPTH, False, adamw(0.1)), network().double()
    optimiser = torch.optim.AdamW(reference.parameters(), weight_decay=0.1)
    for rate in (1e-3, 2e-3):
        data = [Batch(images.double(), target) for images, target in batches(2)]
        learner.fit(data, rate)
        optimiser.param_groups[0]["lr"] = rate
        for images, target in data:
            optimiser.zero_grad()
            (reference(images).prediction[:, 0] - target).abs().mean().backward()
            optimiser.step()
    torch.testing.assert_close(
        learner.network.state_dict(), reference.state_dict(), atol=1e-5, rtol=0
    )


def test_a_penalty_on_the_flat_weights_adds_to_the_gradient():
    model = network()
    weights = FlatWeights(model)
    gradient = weights.attach_gradient()
    (model.head.bias.sum() + 2 * weights.differentiable("head").sum()).backward()
    assert gradient[weights.parts["head"]].tolist() == [2] * 16 + [3]
    assert not gradient[weights.parts["decoder"]].any()


@pytest.mark.parametrize("pretrained", [True, False])
def test_only_pretrained_batch_norm_statistics_are_frozen(pretrained):
    learner = Learner(
        network(encoder="resnet18.a1_in1k", pretrained=pretrained), DEPTH, False, adamw(0)
    )
    norm = learner.network.encoder.body.bn1
    before = deepcopy(norm)
    learner.fit(batches(1), 1e-3)
    assert norm.running_mean.equal(before.running_mean) == pretrained
    assert bool(before.running_mean.any()) == pretrained and not norm.weight.equal(before.weight)


def test_the_head_is_a_convolution():
    head, x = Head(5, 3), torch.randn(2, 5, 4, 6).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(head(x), torch.nn.functional.conv2d(x, head.weight, head.bias))
