"""Runs a client's network over images with label maps."""

import numpy as np

from fedtap.config.scenario import Scenario
from fedtap.data.augment import as_target, evaluation_batch
from fedtap.data.dataset import Split
from fedtap.data.features import recurring
from fedtap.models.learner import Predictor

FEWEST_PIXELS, MOST_PIXELS, WEIGHTS_PER_PIXEL = 1 << 15, 1 << 18, 64
"""Small images are scored more at a time than they train: enough to pay for reading the weights,
and few enough to stay in the cache."""


def score(
    scenario: Scenario, predictor: Predictor, data: Split, indices: np.ndarray, truth: str
) -> dict[str, float]:
    meter = predictor.task.meter(scenario.eval.thresholds, scenario.eval.threads)
    weights = sum(p.numel() for p in predictor.network.parameters() if p.requires_grad)
    pixels = min(max(weights // WEIGHTS_PER_PIXEL, FEWEST_PIXELS), MOST_PIXELS)
    sizes, device = data.sizes[indices], predictor.device
    for size in np.unique(sizes, axis=0):
        same = indices[(sizes == size).all(1)]
        step = max(scenario.train.batch_size, pixels // int(size.prod()))
        for batch in np.split(same, range(step, len(same), step)):
            stored = [data.get("image", index) for index in batch]
            images, inside = evaluation_batch(stored, scenario.data.size, device)
            target = as_target([data.get(truth, index) for index in batch], device)
            meter.update(predictor.predict(recurring(images))[:, :, *inside], target)
    return meter.compute()
