import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from fedtap.errors import InputError
from fedtap.methods.blocks import anchoring, concepts, text
from fedtap.methods.blocks.anchoring import Head
from fedtap.methods.blocks.distillation import Teacher, distil
from fedtap.methods.blocks.generator import Generator, moments, statistics_loss
from fedtap.methods.lander import LANDER
from fedtap.tasks.label import Label

approx = pytest.approx
MODEL = LANDER.Options().text_model
LINE = Head(projection=torch.tensor([2.0, 1]), anchors=torch.tensor([[1.0], [3]]))
"""f = 2x + 1, with anchors at 1 and 3."""


def test_embeddings_carry_meaning_and_ignore_padding():
    cat, kitten, other = text.embed(MODEL, ["cat", "kitten", "a long freight train at night"])
    assert cat @ kitten > 0.7 > 0.3 > cat @ other
    torch.testing.assert_close(text.embed(MODEL, ["cat"])[0], cat)


def test_a_missing_text_model_is_refused_before_training(by_hand, tmp_path):
    method = by_hand("lander").method
    method.options = method.options.model_copy(update={"text_model": str(tmp_path)})
    with pytest.raises(InputError, match=r"method\.text_model=.*cannot be loaded"):
        method.check()


def test_anchors_are_spread_to_a_mean_pairwise_mse_of_008():
    a, b, c = text.spread_out(torch.tensor([[1.0, 0], [0, 1], [-1, 0]]))
    assert (F.mse_loss(a, b) + F.mse_loss(a, c) + F.mse_loss(b, c)) / 3 == approx(0.08)
    assert text.spread_out(torch.ones(1, 2)).tolist() == [[1, 1]]


def test_the_hinge_acts_on_the_mean_over_valid_cells():
    errors, valid = torch.tensor([0.0, 0.05, 9]), torch.tensor([True, True, False])
    assert text.bounding(errors, valid, 0.015) == approx(0.01)
    assert text.bounding(errors, valid, 0.03) == 0
    assert text.bounding(errors, valid & False, 0.015) == 0


@pytest.mark.parametrize(
    ("label", "target", "expected"),
    [
        (Label("semseg", ("land", "road")), [1, 0, 255], ["road", "land", None]),
        (Label("depth"), [0, 1.4, 1.6, 3.9, 4.1], [None, "very near", "near", "far", "very far"]),
        (
            Label("normals"),
            [[0, 0, 0], [0.6, -0.8, 0], [0, 0.6, 0.8]],
            [None, "surface facing down", "surface facing the viewer"],
        ),
    ],
)
def test_each_pixel_gets_a_phrase(label, target, expected):
    found = concepts.classes(label, torch.tensor(target)).tolist()
    assert [None if k == concepts.NONE else concepts.phrases(label)[k] for k in found] == expected


def test_cells_take_the_label_at_their_centre_and_none_in_the_padding():
    cells = concepts.at_centres(torch.arange(16).view(1, 4, 4), (2, 3), stride=2)
    assert cells.tolist() == [[[5, 7, -1], [13, 15, -1]]]


def test_distillation_by_hand():
    student, teacher = torch.tensor([[2 * math.log(3), 0]]), torch.zeros(1, 2)
    assert distil(student, teacher, 2).item() == approx(-(math.log(0.75) + math.log(0.25)) / 2)


def test_the_generators_label_losses_by_hand():
    """f = 1, so the MSEs are 0 and 4, and at r = 2 the logits are 0 and −2."""
    maps, cells = torch.zeros(1, 1, 1, 2), torch.tensor([[[1, concepts.NONE]]])
    surprise, bounding = anchoring.label_losses([LINE], maps, cells, radius=2)
    assert (surprise, bounding) == approx((2 + math.log(1 + math.exp(-2)), 4 - 2))


def test_the_replay_loss_by_hand():
    """The student's f = 1 gives logits 0 and −2; the teacher's f = 2 lies between the anchors."""
    student, teacher = torch.zeros(1, 1, 1, 1), torch.full((1, 1, 1, 1), 0.5)
    loss = anchoring.replay_loss([LINE], student, teacher, radius=2, temperature=2)
    assert loss == approx(0.5 + math.log(1 + math.exp(-1)) + 1)


def test_the_statistics_loss_by_hand():
    maps = [torch.tensor([[2.0, 4], [4, 4]]).view(2, 2, 1, 1), torch.ones(2, 1, 1, 1)]
    assert moments(maps).tolist() == [[3, 4, 1], [1, 0, 0]]
    assert statistics_loss(maps, torch.zeros(2, 3)) == approx(5 + 1 + 1 + 0)


def test_the_generator_learns_and_returns_its_best_iterate():
    torch.manual_seed(0)
    seen = []

    def loss(images):
        seen.append(images.mean().item())
        return images.mean() + (len(seen) == 8)

    images = Generator(3, (10, 14)).synthesise(torch.randn(2, 3, 4, 4), loss, steps=8)
    assert images.shape == (2, 3, 10, 14)
    assert images.mean().item() == min(seen[:-1]) < seen[0] - 0.02


def test_a_teacher_has_no_dropout_and_no_stale_batch_statistics():
    teacher = Teacher(nn.Sequential(nn.BatchNorm1d(1), nn.Dropout(0.9)))
    teacher.load(torch.tensor([2.0, 10]))
    output = teacher.module(torch.tensor([[4.0], [6]]))
    assert output.flatten().tolist() == approx([8, 12], abs=1e-4)
    assert not output.requires_grad


def test_the_first_penalty_is_five_times_the_bounding_loss(by_hand):
    run = by_hand("lander")
    anchors = run.open(3)[3]["anchors/semseg"]
    network, batch = run.clients[3].learner.network, next(run.clients[3].batches())
    f = network.projection(network.encoder(batch.images)[-1].movedim(1, -1))
    expected = F.mse_loss(f, anchors[batch.target[:, 4::8, 4::8].long()]) - 0.015
    value, gradient = run.penalty(3)
    assert value == approx(5 * expected.item())
    assert [part for part in gradient if gradient[part].any()] == ["encoder", "projection"]


def test_each_thing_is_downloaded_only_when_it_is_new_to_the_client(by_hand):
    tasks = "tasks={depth: [[1, 2]], normals: [[5, 5]], sal: active}"
    run = by_hand("lander", tasks, "method.image_size=12", "train.samples_per_round=4")
    replay = {"teacher", "images", "projection/sal"}
    assert set(run.play(0, 2)[2]) == {"encoder", "projection", "name", "anchors/sal"}
    assert run.play(0, 2)[2] == {}
    teacher = run.clients[2].learner.weights["encoder"].clone()
    sent = run.play(2)[2]
    assert set(sent) == {*replay, "projection/depth", "anchors/depth"}
    assert torch.equal(sent["teacher"], teacher)
    assert (sent["images"].shape, sent["images"].dtype) == ((6, 3, 12, 12), torch.uint8)
    assert run.play(2)[2] == {}
    sent = run.open(1, 2)
    assert set(sent[2]) == replay
    assert set(sent[1]) > {*replay, "encoder", "projection/depth", "anchors/depth"}


def test_projections_are_averaged_within_a_task(by_hand):
    run = by_hand("lander", "clients_per_task=2", "train.samples_per_round=4")
    start = run.play(0, 1, 2)[0]["projection"]
    first, second, other = (run.uploads[client]["projection"] for client in range(3))
    now = [client.learner.weights["projection"] for client in run.clients]
    torch.testing.assert_close(now[1], start + (first + second) / 2)
    torch.testing.assert_close(now[2], start + other)


def test_replay_holds_the_encoder_near_the_teacher(by_hand):
    def drift(weight):
        settings = (
            "tasks={depth: [[1, 1]], normals: new, sal: active}",
            "train.samples_per_round=16",
        )
        run = by_hand("lander", f"method.replay_weight={weight}", *settings)
        run.play(0, 2)
        teacher = Teacher(run.method.initial_network("sal").encoder)
        sent = run.open(2)[2]
        run.finish()
        teacher.load(sent["teacher"])
        encoders = run.clients[2].learner.network.encoder, teacher.module
        return F.mse_loss(*(anchoring.encode(e, sent["images"] / 255)[-1] for e in encoders))

    assert drift(100) < drift(0)


def test_the_decoder_is_conditioned_on_the_tasks_name(by_hand):
    run = by_hand("lander")
    run.open(2)
    expected = text.embed(MODEL, ["salient object detection"]) * 384**0.5
    torch.testing.assert_close(run.clients[2].learner.network.task, expected)


def test_drop_out_is_no_change_of_tasks(by_hand):
    run = by_hand("lander", "tasks={sal: active, depth: active}")
    for present in ([0, 1], [0], [0, 1]):
        run.play(*present)
    assert "teacher" not in run.server.state["shelf"]
