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

BATCH_PIXELS = 1 << 15
"""Small images are scored in batches of this many pixels, if the training batch is smaller."""


def score(
    predictor: Predictor, setup: Setup, task: str, split: str, whole: bool, device: torch.device
) -> dict[str, float]:
    scenario = setup.scenario
    data, indices = setup.scored_images(task, split, whole)
    truth = predictor.task.label.truth or scenario.label_of(task)
    meter = predictor.task.meter(scenario.eval.thresholds, scenario.eval.threads)
    for batch in _batches_of_one_size(data, indices, scenario.train.batch_size):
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


def _batches_of_one_size(data: Split, indices: np.ndarray, least: int) -> Iterator[np.ndarray]:
    sizes = data.sizes[indices]
    for size in np.unique(sizes, axis=0):
        same = indices[(sizes == size).all(1)]
        step = max(least, BATCH_PIXELS // int(size.prod()))
        yield from (same[first : first + step] for first in range(0, len(same), step))
