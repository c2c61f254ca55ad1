"""The boundary benchmark behind odsF: suppress, binarise, thin, match, count."""

import numpy as np

from fedtap.tasks.boundary.layers import MOST_LAYERS, binarise, count
from fedtap.tasks.boundary.matching import match
from fedtap.tasks.boundary.suppression import suppress
from fedtap.tasks.label import IGNORE
from fedtap.tasks.thinning import thin


def count_matches(
    strength: np.ndarray, target: np.ndarray, thresholds: int, max_distance: float
) -> np.ndarray:
    """Matched, predicted and true pixels of uint8 N×H×W maps, as 3×`thresholds` counts.

    The thresholds are k/(`thresholds` + 1). Predictions on ignored pixels do not count.
    """
    ridges, truth, valid = suppress(strength), thin(target == 1), target != IGNORE
    levels = np.arange(1, thresholds + 1) / (thresholds + 1)
    counts = np.full((3, thresholds), np.count_nonzero(truth))
    for start in range(0, thresholds, MOST_LAYERS):
        part = slice(start, start + MOST_LAYERS)
        predicted = thin(binarise(ridges, levels[part])) * valid
        counts[0, part] = count(match(predicted, truth, max_distance), len(levels[part]))
        counts[1, part] = count(predicted, len(levels[part]))
    return counts
