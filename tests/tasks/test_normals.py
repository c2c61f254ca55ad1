import pytest
import torch
from torch.nn import functional

from fedtap.tasks.label import Label
from fedtap.tasks.normals import Normals

TASK = Normals(Label("normals"))


def row(predicted, true):
    prediction, target = (torch.tensor([[v]], dtype=torch.float32) for v in (predicted, true))
    return prediction.movedim(-1, 1), target


def scores(prediction, target):
    meter = TASK.meter()
    meter.update(prediction, target)
    return meter.compute()


def test_loss_by_hand():
    batch = row([[3, 4, 0], [0, 0, 0], [1, 1, 1]], [[1, 0, 0], [0, 0, -1], [0, 0, 0]])
    assert TASK.loss(*batch).item() == pytest.approx((0.4 + 0.8 + 1) / 2)


@pytest.mark.parametrize(
    ("predicted", "angle"),
    [([5, 0, 0], 0), ([1, 1, 0], 45), ([0, 0, 2], 90), ([0, 0, 0], 90), ([-1, 0, 0], 180)],
)
def test_angle_by_hand(predicted, angle):
    batch = row([predicted, [0, 1, 0]], [[0.5, 0, 0], [0, 0, 0]])
    assert scores(*batch) == pytest.approx({"mErr": angle, "score": 100 - angle})


def test_loss_and_angle_match_torchs_own_functions():
    prediction, truth = torch.randn(2, 2, 3, 9, 8, generator=torch.Generator().manual_seed(0))
    target = truth.movedim(1, -1)
    expected = 3 * functional.l1_loss(functional.normalize(prediction), truth)
    torch.testing.assert_close(TASK.loss(prediction, target), expected)
    angles = functional.cosine_similarity(prediction.double(), truth.double()).acos().rad2deg()
    assert scores(prediction, target)["mErr"] == pytest.approx(angles.mean().item())


def test_a_flip_negates_the_first_channel_and_a_scale_does_nothing():
    target = torch.tensor([1.0, 2, 3]).expand(2, 1, 1, 3)
    adjusted = TASK.adjust(target, torch.tensor([2.0, 0.5]), torch.tensor([True, False]))
    assert adjusted.flatten(1).tolist() == [[-1, 2, 3], [1, 2, 3]]
