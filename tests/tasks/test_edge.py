from math import log

import pytest
import torch

from fedtap.tasks import edge
from fedtap.tasks.edge import Edge
from fedtap.tasks.label import IGNORE, Label

TASK = Edge(Label("edge", max_distance=0.05))


def lines(predicted, true):
    """A 30×40 image, so pairs lie within 2.5 pixels, with vertical lines of 10 pixels."""
    prediction = torch.full((1, 1, 30, 40), -20.0)
    target = torch.zeros(1, 30, 40, dtype=torch.uint8)
    prediction[..., 10:20, predicted], target[..., 10:20, true] = 20, 1
    return prediction, target


def ods_f(*batches, thresholds=9, threads=1):
    meter = TASK.meter(thresholds, threads)
    for batch in batches:
        meter.update(*batch)
    return meter.compute()["odsF"]


def test_loss_by_hand():
    prediction = torch.tensor([[[[0.8, 0.4, 0.9]]]]).logit()
    loss = TASK.loss(prediction, torch.tensor([[[1, 0, IGNORE]]], dtype=torch.uint8))
    assert loss.item() == pytest.approx(-(0.95 * log(0.8) + 0.05 * log(0.6)) / 2)


@pytest.mark.parametrize(
    ("predicted", "true", "expected"),
    [
        ([20], [20], 100),
        ([22], [20], 100),
        ([23], [20], 0),
        ([10, 20], [20], 200 / 3),
        ([20], [18, 22], 100 * 2 * 12 / (12 + 20)),  # smoothing adds a faint pixel at each end
        ([], [20], 0),
        ([20], [], 0),
        ([], [], 0),
    ],
)
def test_ods_f_by_hand(predicted, true, expected):
    assert ods_f(lines(predicted, true)) == pytest.approx(expected)


def test_counts_are_pooled_over_images():
    assert ods_f(lines([20], [20]), lines([], [10, 20, 30])) == pytest.approx(100 * 2 / (1 + 4))


def test_predictions_on_ignored_pixels_do_not_count():
    prediction, target = lines([10, 20], [20])
    target[..., :15] = IGNORE
    assert ods_f((prediction, target)) == pytest.approx(100)


def test_only_the_thresholds_asked_for_are_tried():
    """Smoothing halves a line of strength 0.6, which then reaches 1/5 but not 1/2."""
    prediction, target = lines([20], [20])
    batch = prediction.clamp(max=log(0.6 / 0.4)), target
    assert (ods_f(batch, thresholds=1), ods_f(batch, thresholds=4)) == (0, 100)


def test_threads_and_job_size_change_nothing(monkeypatch):
    random = torch.Generator().manual_seed(0)
    batches = [
        (
            3 * torch.randn(6, 1, *size, generator=random),
            (torch.rand(6, *size, generator=random) < 0.1).to(torch.uint8),
        )
        for size in [(20, 30), (30, 20), (1, 9), (20, 30)]
    ]
    expected = ods_f(*batches)
    monkeypatch.setattr(edge, "JOB_PIXELS", 100)
    assert 0 < expected == ods_f(*batches) == ods_f(*batches, threads=3)
