"""Random colours and textures."""

from colorsys import hsv_to_rgb

import numpy as np

from fedtap.data.scenes.scene import Material

TYPICAL_HUE_SHARE = 0.6


def paint(rng: np.random.Generator, typical_hue: float) -> Material:
    """An object's surface. Its hue hints at its class, but often is any hue at all."""
    hue = rng.normal(typical_hue, 0.05) if rng.random() < TYPICAL_HUE_SHARE else rng.random()
    colour = hsv_to_rgb(hue % 1, rng.uniform(0.4, 0.95), rng.uniform(0.55, 1))
    return Material(colour, rng.uniform(0, 0.2), rng.normal(0, 9, (2, 3)))


def skin(rng: np.random.Generator) -> Material:
    colour = hsv_to_rgb(rng.uniform(0.03, 0.1), rng.uniform(0.3, 0.6), rng.uniform(0.5, 1))
    return Material(colour, 0, np.zeros((2, 3)))


def plaster(rng: np.random.Generator) -> Material:
    """A wall's or the floor's surface: paler than most objects, with a coarser pattern."""
    colour = hsv_to_rgb(rng.random(), rng.uniform(0, 0.45), rng.uniform(0.45, 0.95))
    return Material(colour, rng.uniform(0.03, 0.16), rng.normal(0, 4, (2, 3)))
