from math import sqrt

import pytest
import torch

from fedtap.tasks.depth import Depth
from fedtap.tasks.label import Label

TASK = Depth(Label("depth"))


def test_loss_by_hand():
    loss = TASK.loss(torch.tensor([[[[1.0, -1, 7]]]]), torch.tensor([[[1.5, 2, 0]]]))
    assert loss.item() == pytest.approx((0.5 + 3) / 2)


def test_metrics_by_hand():
    """Close above, close below, 1.25 either way, clamped at zero; then two that are not scored."""
    meter = TASK.meter()
    meter.update(
        torch.tensor([[[[4.5, 3.5, 5, 4, -3, 1, 80]]]]), torch.tensor([[[4.0, 4, 4, 5, 2, 0, 80]]])
    )
    rmse = sqrt((0.25 + 0.25 + 1 + 1 + 4) / 5)
    assert meter.compute() == pytest.approx({"RMSE": rmse, "delta1": 40, "score": 40})


def test_depth_is_divided_by_the_scale():
    target = torch.tensor([[[4.0, 0]], [[4, 1]]])
    adjusted = TASK.adjust(target, torch.tensor([2, 0.5]), torch.tensor([True, False]))
    assert adjusted.tolist() == [[[2, 0]], [[8, 2]]]
