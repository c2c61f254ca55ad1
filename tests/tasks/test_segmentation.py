from math import log

import pytest
import torch
from torch.nn import functional

from fedtap.tasks.label import IGNORE, Label
from fedtap.tasks.segmentation import Parts, Segmentation, best_class


def task(classes, kind=Segmentation):
    return kind(Label("semseg", tuple(map(str, range(classes)))))


def test_loss_by_hand():
    prediction = torch.tensor([[[[1.0, 1, 1]], [[3, 1, 9]]]]).log()
    target = torch.tensor([[[1, 0, IGNORE]]], dtype=torch.uint8)
    assert task(2).loss(prediction, target).item() == pytest.approx((log(4 / 3) + log(2)) / 2)


def test_miou_by_hand_leaves_out_an_absent_class():
    prediction = functional.one_hot(torch.tensor([[[0, 0, 1, 1, 1, 2]]]), 3).movedim(-1, 1).float()
    meter = task(3).meter()
    meter.update(prediction, torch.tensor([[[0, 1, 1, 1, 0, IGNORE]]], dtype=torch.uint8))
    expected = 100 * (1 / 3 + 2 / 4) / 2
    assert meter.compute() == pytest.approx({"mIoU": expected, "score": expected})


def test_predicting_an_absent_class_costs_only_the_pixels_missed():
    prediction = functional.one_hot(torch.tensor([[[0, 1, 1, 1, 2]]]), 3).movedim(-1, 1).float()
    meter = task(3).meter()
    meter.update(prediction, torch.tensor([[[1, 1, 1, 1, 2]]], dtype=torch.uint8))
    assert meter.compute()["mIoU"] == pytest.approx(100 * (3 / 4 + 1) / 2)


@pytest.mark.parametrize("classes", [2, 21, 255])
def test_miou_matches_a_loop_over_classes(classes):
    random = torch.Generator().manual_seed(classes)
    prediction = torch.randn(2, classes, 30, 30, generator=random)
    predicted = prediction.argmax(dim=1)
    target = torch.randint(classes, (2, 30, 30), generator=random, dtype=torch.uint8)
    target[0], target[1, :5] = predicted[0], IGNORE
    said, true = predicted[target != IGNORE], target[target != IGNORE]
    ratios = [
        int(((said == k) & (true == k)).sum()) / int(((said == k) | (true == k)).sum())
        for k in true.unique()
    ]
    meter = task(classes).meter()
    meter.update(prediction, target)
    assert meter.compute()["mIoU"] == pytest.approx(100 * sum(ratios) / len(ratios))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_best_class_is_argmax_with_ties_and_over_several_blocks(layout):
    random = torch.Generator().manual_seed(0)
    prediction = torch.randn(2, 7, 100, 90, generator=random).round().to(memory_format=layout)
    assert torch.equal(best_class(prediction).long(), prediction.argmax(dim=1).flatten())


def test_a_sample_without_a_part_is_ignored():
    target = torch.tensor([[[0, 0, IGNORE]], [[0, 4, IGNORE]]], dtype=torch.uint8)
    adjusted = task(7, Parts).adjust(target, torch.ones(2), torch.tensor([False, True]))
    assert adjusted.tolist() == [[[IGNORE] * 3], [[0, 4, IGNORE]]]
