from math import log

import pytest
import torch
from torch.nn import functional

from fedtap.tasks.label import IGNORE, Label
from fedtap.tasks.saliency import Saliency

TASK = Saliency(Label("sal"))


def row(probabilities, truth):
    foreground = torch.tensor([[probabilities]])
    prediction = torch.stack((1 - foreground, foreground), dim=1).log().clamp(min=-200)
    return prediction, torch.tensor([[truth]], dtype=torch.uint8)


def max_f(prediction, target):
    meter = TASK.meter()
    meter.update(prediction, target)
    return meter.compute()["maxF"]


@pytest.fixture
def batch():
    random = torch.Generator().manual_seed(0)
    prediction = 2 * torch.randn(2, 2, 30, 30, generator=random)
    target = (prediction[:, 1] + torch.randn(2, 30, 30, generator=random) > 1).to(torch.uint8)
    target[0, :7] = IGNORE
    return prediction, target


def test_loss_by_hand():
    loss = TASK.loss(*row([0.8, 0.5, 0.5, 0.1, 0.9], [1, 0, 0, 0, IGNORE]))
    assert loss.item() == pytest.approx(-(0.75 * log(0.8) + 0.25 * log(0.5 * 0.5 * 0.9)) / 4)


def test_loss_is_torchs_weighted_sum_over_the_pixel_count(batch):
    prediction, target = batch
    counts = torch.stack(((target == 1).sum(), (target == 0).sum()))
    total = functional.cross_entropy(
        prediction, target.long(), counts / counts.sum(), ignore_index=IGNORE, reduction="sum"
    )
    torch.testing.assert_close(TASK.loss(prediction, target), total / counts.sum())


def test_max_f_by_hand():
    """The best threshold keeps the first pixel alone: P = 1 and R = 1/2."""
    score = max_f(*row([1.0, 0.62, 0.33, 0.0, 0.99], [1, 0, 1, 0, IGNORE]))
    assert score == pytest.approx(100 * 1.3 * 0.5 / (0.3 + 0.5))


def test_a_probability_on_a_threshold_reaches_it():
    assert max_f(*row([0.5, 0.49], [1, 0])) == pytest.approx(100)


def test_no_threshold_lies_at_zero_or_one():
    assert max_f(*row([0.04, 0.01], [1, 0])) == 0
    assert max_f(*row([1.0, 0.96], [1, 0])) == pytest.approx(100 * 1.3 * 0.5 / (0.15 + 1))


def test_max_f_matches_a_loop_over_thresholds(batch):
    prediction, target = batch
    probability = prediction.softmax(dim=1)[:, 1][target != IGNORE]
    truth, scores = target[target != IGNORE] == 1, []
    for step in range(1, 20):
        said = probability >= step / 20
        precision, recall = truth[said].double().mean(), said[truth].double().mean()
        scores.append(float(1.3 * precision * recall / (0.3 * precision + recall)))
    assert max_f(prediction, target) == pytest.approx(100 * max(scores))
