"""What holds for every task."""

import subprocess
import sys
from math import inf, isnan, nan

import pytest
import torch

from fedtap.tasks import TASKS
from fedtap.tasks.label import Label

EXPECTED = {
    "semseg": (1, 3, "mIoU", {"mIoU"}),
    "parts": (2, 3, "mIoU", {"mIoU"}),
    "sal": (5, 2, "maxF", {"maxF"}),
    "normals": (10, 3, "100 − mErr", {"mErr"}),
    "edge": (50, 1, "odsF", {"odsF"}),
    "depth": (1, 1, "δ₁", {"RMSE", "delta1"}),
}


@pytest.fixture(params=[name for name in TASKS.bundled if name != "class"])
def task(request):
    return TASKS[request.param](Label(request.param, ("a", "b", "c"), max_distance=0.06))


@pytest.fixture
def batch(task):
    """Four 20×24 images whose last three rows are ignored."""
    random, shape = torch.Generator().manual_seed(0), (4, 20, 24)
    prediction = 2 * torch.randn(4, task.outputs, 20, 24, generator=random)
    if task.label.kind == "normals":
        target = torch.nn.functional.normalize(torch.randn(*shape, 3, generator=random), dim=-1)
    elif task.label.kind == "depth":
        target = 1 + torch.rand(shape, generator=random)
    else:
        target = torch.randint(max(task.outputs, 2), shape, generator=random, dtype=torch.uint8)
    target[:, -3:] = task.fill
    return prediction, target


def scores(task, *batches):
    meter = task.meter(thresholds=9)
    for prediction, target in batches:
        meter.update(prediction, target)
    return meter.compute()


def test_weight_width_and_names(task, batch):
    weight, outputs, heading, keys = EXPECTED[task.label.kind]
    assert (task.options.weight, task.outputs, task.metric) == (weight, outputs, heading)
    assert set(scores(task, batch)) == set(scores(task)) == keys | {"score"}
    assert task.needs_foreground == (task.label.kind == "parts")


def test_the_loss_is_unweighted(task, batch):
    heavy = type(task)(task.label, task.Options(weight=1000))
    assert heavy.loss(*batch) == task.loss(*batch) > 0


def test_ignored_pixels_change_no_loss_and_get_no_gradient(task, batch):
    prediction, target = batch
    loss = task.loss(prediction.requires_grad_(), target)
    loss.backward()
    torch.testing.assert_close(loss, task.loss(prediction[..., :-3, :], target[:, :-3]))
    assert prediction.grad[..., :-3, :].any()
    assert not prediction.grad[..., -3:, :].any()


def test_with_nothing_valid_the_loss_is_zero_and_the_metrics_are_nan(task, batch):
    prediction, target = batch[0].requires_grad_(), batch[1].fill_(task.fill)
    loss = task.loss(prediction, target)
    loss.backward()
    assert loss == 0
    assert not prediction.grad.any()
    assert all(map(isnan, scores(task, (prediction, target)).values()))
    assert all(map(isnan, scores(task).values()))


@pytest.mark.parametrize("size", [0, 1e-20, 1e4])
def test_gradients_stay_finite(task, batch, size):
    prediction = (size * batch[0]).requires_grad_()
    task.loss(prediction, batch[1]).backward()
    assert prediction.grad.isfinite().all()


def test_training_never_reads_a_value_back(task, batch):
    """Meta tensors hold no values, so whatever would wait for a GPU raises on them."""
    prediction, target = (tensor.to("meta") for tensor in batch)
    scale = torch.ones(4, device="meta")
    task.loss(prediction.requires_grad_(), task.adjust(target, scale, scale > 0)).backward()
    assert prediction.grad.shape == prediction.shape


def test_channels_last_gives_the_same(task, batch):
    prediction, target = batch
    other = prediction.contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(task.loss(other, target), task.loss(prediction, target))
    assert scores(task, (other, target)) == scores(task, batch)


def test_metrics_do_not_depend_on_batching(task, batch):
    prediction, target = batch
    target[0, 4:] = task.fill  # a mean of per-batch values would now differ
    singly = zip(prediction.split(1), target.split(1), strict=True)
    assert scores(task, *singly) == pytest.approx(scores(task, batch), rel=1e-12)


@pytest.mark.parametrize("value", [nan, inf, -inf])
def test_one_non_finite_prediction_spoils_every_metric(task, batch, value):
    spoilt = batch[0].clone()
    spoilt[1, 0, 2, 3] = value
    assert all(map(isnan, scores(task, batch, (spoilt, batch[1]), batch).values()))


def test_huge_predictions_are_still_scored(task, batch):
    assert not isnan(scores(task, (1e37 * batch[0].abs(), batch[1]))["score"])


def test_inputs_are_left_alone(task, batch):
    before = [tensor.clone() for tensor in batch]
    task.adjust(batch[1], torch.full((4,), 2.0), torch.ones(4, dtype=torch.bool))
    task.loss(*batch)
    scores(task, batch)
    assert all(map(torch.equal, batch, before))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same(task, batch):
    on_gpu = [tensor.cuda() for tensor in batch]
    torch.testing.assert_close(task.loss(*on_gpu).cpu(), task.loss(*batch))
    assert scores(task, on_gpu) == pytest.approx(scores(task, batch), abs=0.1)


def test_the_registry_and_labels_load_no_torch():
    code = "import sys, fedtap.tasks.label; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
