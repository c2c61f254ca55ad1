"""What a scene consists of. Lengths are in metres, and y is up."""

from dataclasses import dataclass
from math import cos, sin
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedtap.data.scenes.shapes import Shape


class Material(NamedTuple):
    colour: tuple[float, float, float]
    contrast: float
    """How strongly the texture shows."""
    waves: np.ndarray
    """2×3 wave vectors. The texture is the product of the two waves: stripes or checks."""


class Solid(NamedTuple):
    shape: Shape
    pose: np.ndarray
    """4×4, from the unit shape to the world."""
    material: Material
    part: int = 0


class Thing(NamedTuple):
    """A wall, an object or the figure: whatever has one class and one outline."""

    category: int
    solids: list[Solid]


@dataclass(frozen=True)
class Scene:
    things: list[Thing]
    """From back to front. A boundary's edge pixels lie on the later thing."""
    camera: np.ndarray
    """4×4, from the camera (x right, y up, z to the viewer) to the world."""
    focal: float
    """In units of the side of a square with the image's area."""
    light: np.ndarray
    """The unit vector to the light, in the camera's frame."""
    ambient: float
    tint: np.ndarray
    """The light's strength in each colour channel."""


def place(position: ArrayLike, size: ArrayLike = 1.0) -> np.ndarray:
    """The 4×4 pose that stretches along the axes by `size`, then moves to `position`."""
    pose = np.zeros((4, 4))
    pose.flat[:11:5] = size
    pose[:3, 3] = position
    pose[3, 3] = 1
    return pose


def turn(axis: str, angle: float) -> np.ndarray:
    """The 4×4 right-handed rotation about `x`, `y` or `z`."""
    first, second = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}[axis]
    pose = place(0)
    pose[first, first] = pose[second, second] = cos(angle)
    pose[second, first] = sin(angle)
    pose[first, second] = -sin(angle)
    return pose
