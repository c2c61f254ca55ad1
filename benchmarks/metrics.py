"""Time the metrics on one core: mIoU and maxF beside plain implementations, and odsF."""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import process_time

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from fedtap.tasks.edge import OdsF
from fedtap.tasks.label import IGNORE
from fedtap.tasks.saliency import MaxF
from fedtap.tasks.segmentation import MeanIoU

REPEATS = 15


def plain_iou(prediction: Tensor, target: Tensor) -> float:
    valid = target != IGNORE
    predicted, truth = prediction.max(dim=1).indices[valid], target[valid]
    ratios = []
    for index in range(prediction.shape[1]):
        said, true = predicted == index, truth == index
        ratios.append(int((said & true).sum()) / max(int((said | true).sum()), 1))
    return 100 * sum(ratios) / len(ratios)


def plain_f(prediction: Tensor, target: Tensor) -> float:
    valid = target != IGNORE
    probability, true = prediction.softmax(dim=1)[:, 1][valid], target[valid] == 1
    positives, scores = int(true.sum()), []
    for step in range(1, 20):
        said = probability >= step / 20
        scores.append(1.3 * int((said & true).sum()) / (0.3 * positives + int(said.sum())))
    return 100 * max(scores)


def seconds(call: Callable[[], object]) -> float:
    start = process_time()
    call()
    return process_time() - start


def blobs(random: np.random.Generator, shape: tuple[int, int, int], size: float) -> np.ndarray:
    """Smooth noise of unit variance."""
    noise = ndimage.gaussian_filter(random.normal(size=shape), (0, size, size))
    return noise / noise.std()


def compare(
    meter: MeanIoU | MaxF,
    plain: Callable[[Tensor, Tensor], float],
    classes: int,
    layout: torch.memory_format,
) -> None:
    random = np.random.default_rng(0)
    regions = blobs(random, (classes, 512, 512), 16)
    target = torch.tensor(regions.argmax(axis=0)[None], dtype=torch.uint8)
    target[:, :16] = IGNORE
    logits = torch.tensor(regions + random.normal(size=regions.shape), dtype=torch.float32)
    prediction = logits[None].contiguous(memory_format=layout)

    calls = partial(meter.update, prediction, target), partial(plain, prediction, target)
    times = np.array([[seconds(call) for call in calls] for _ in range(REPEATS)])
    np.testing.assert_allclose(meter.compute()["score"], plain(prediction, target), atol=1e-3)
    ours, theirs = 1000 * np.median(times, axis=0)
    print(
        f"{meter.keys[0]} 512×512, {classes} classes, {str(layout).removeprefix('torch.')}: "
        f"{ours:.2f} ms, plain {theirs:.2f} ms, ratio {median(times[:, 1] / times[:, 0]):.1f}"
    )


def time_ods_f(shape: tuple[int, int, int], thresholds: int, max_distance: float) -> None:
    """The truth outlines blobs; the prediction is a blurred, noisy outline of nearly the same."""
    random = np.random.default_rng(0)
    field = blobs(random, shape, min(shape[1] / 10, 12))
    truth, guess = (
        regions ^ ndimage.minimum_filter(regions, (1, 2, 2))
        for regions in (field > 0, field + 0.2 * blobs(random, shape, 6) > 0)
    )
    logits = 15 * ndimage.gaussian_filter(guess * 1.0, (0, 1.5, 1.5)) + blobs(random, shape, 2) - 3
    prediction = torch.tensor(logits[:, None], dtype=torch.float32)
    target = torch.tensor(truth, dtype=torch.uint8)

    def score() -> float:
        meter = OdsF(max_distance, thresholds, threads=1)
        meter.update(prediction, target)
        return meter.compute()["score"]

    images, height, width = shape
    print(
        f"odsF {height}×{width}, {thresholds} thresholds, max_distance {max_distance}: "
        f"{median(seconds(score) for _ in range(3)) / images:.5f} s per image (score {score():.1f})"
    )


def main() -> None:
    torch.set_num_threads(1)
    for layout in (torch.contiguous_format, torch.channels_last):
        compare(MeanIoU(), plain_iou, 21, layout)
        compare(MaxF(), plain_f, 2, layout)
    time_ods_f((100, 48, 48), 19, 0.0075)
    time_ods_f((100, 48, 48), 19, 0.03)
    time_ods_f((26, 120, 160), 19, 0.011)
    time_ods_f((3, 375, 500), 99, 0.0075)


if __name__ == "__main__":
    main()
