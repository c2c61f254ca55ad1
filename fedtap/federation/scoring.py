"""Runs a client's network over a split."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fedtap.data.augment import as_target, evaluation_batch
from fedtap.data.dataset import Split
from fedtap.federation.setup import Setup
from fedtap.models.learner import Predictor

FEWEST_PIXELS, MOST_PIXELS, WEIGHTS_PER_PIXEL = 1 << 15, 1 << 18, 64
"""Small images are scored more at a time than they train: enough to pay for reading the weights,
and few enough to stay in the cache."""


def score(
    predictor: Predictor, setup: Setup, task: str, split: str, whole: bool, device: torch.device
) -> dict[str, float]:
    scenario = setup.scenario
    data, indices = setup.scored_images(task, split, whole)
    truth = predictor.task.label.truth or scenario.label_of(task)
    meter = predictor.task.meter(scenario.eval.thresholds, scenario.eval.threads)
    weights = sum(parameter.numel() for parameter in predictor.network.parameters())
    pixels = min(max(weights // WEIGHTS_PER_PIXEL, FEWEST_PIXELS), MOST_PIXELS)
    for batch in _batches_of_one_size(data, indices, scenario.train.batch_size, pixels):
        images, inside = evaluation_batch(
            [data.get("image", index) for index in batch], scenario.data.size, device
        )
        prediction: Tensor = predictor.predict(images)[:, :, *inside]
        meter.update(prediction, as_target([data.get(truth, index) for index in batch], device))
    metrics = meter.compute()
    if whole and not math.isfinite(metrics["score"]):
        raise FloatingPointError(
            f"its {split} score is not finite: either its predictions are not, "
            "or the split has no labelled pixel"
        )
    return metrics


def _batches_of_one_size(
    data: Split, indices: np.ndarray, least: int, pixels: int
) -> Iterator[np.ndarray]:
    sizes = data.sizes[indices]
    for size in np.unique(sizes, axis=0):
        same = indices[(sizes == size).all(1)]
        step = max(least, pixels // int(size.prod()))
        yield from (same[first : first + step] for first in range(0, len(same), step))
