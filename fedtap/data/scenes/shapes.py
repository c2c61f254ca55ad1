"""Convex unit shapes, and where rays meet them.

Points are homogeneous columns (x, y, z, 1) with y up. A ray reaches `origin + t·direction`, and
distances are handled as nearness 1/t, so that a miss is simply zero.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Shape:
    """The points p with `planes`·p ≤ 0 (F×4) and, if it is curved, Σ `quadric`·p² ≤ 0."""

    planes: np.ndarray
    quadric: np.ndarray | None = None

    def nearness(self, origin: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """1/t at which each of 4×N directions enters, from an origin outside shape and quadric."""
        entry, leave = np.array([[np.inf], [0]], np.float32)
        if self.quadric is not None:
            weighted = self.quadric * origin
            outside = weighted @ origin
            middle = (weighted / -outside) @ directions
            discriminant = middle * middle - (self.quadric / outside) @ (directions * directions)
            half = np.copysign(np.sqrt(np.abs(discriminant)), discriminant)  # negative on a miss
            entry, leave = middle + half, np.maximum(middle - half, leave)
        for plane in self.planes:
            height = plane @ origin or 1e-9
            crossing = (plane / -height) @ directions
            if height > 0:
                entry = np.minimum(entry, crossing)
            else:
                leave = np.maximum(leave, crossing)
        return entry * (entry > leave)

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Outward 3×N normals, of any length, at 4×N points of the surface."""
        if self.quadric is None:
            return self.planes[(self.planes @ points).argmax(0), :3].T
        curved = self.quadric[:3, None] * points[:3]
        if not len(self.planes):
            return curved
        on_plane = (self.planes @ points).max(0) > self.quadric @ (points * points)
        return np.where(on_plane, Shape(self.planes).normals(points), curved)


def _shape(*planes: tuple[float, ...], quadric: tuple[float, ...] | None = None) -> Shape:
    return Shape(
        np.array(planes, np.float32).reshape(-1, 4),
        None if quadric is None else np.array(quadric, np.float32),
    )


_TOP, _BOTTOM = (0, 1, 0, -1), (0, -1, 0, -1)
_BELOW_ORIGIN = (0, 1, 0, 0)
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1))

HALF_SPACE = _shape(_BELOW_ORIGIN)
# These three fill [−1, 1]³ as far as they can.
BALL = _shape(quadric=(1, 1, 1, -1))
BOX = _shape(_TOP, _BOTTOM, *((x, 0, z, -1) for x, z in _SIDES))
CYLINDER = _shape(_TOP, _BOTTOM, quadric=(1, 0, 1, -1))
# These two have their apex at the origin and their base at y = −1.
CONE = _shape(_BELOW_ORIGIN, _BOTTOM, quadric=(1, -1, 1, 0))
PYRAMID = _shape(_BOTTOM, *((x, 1, z, 0) for x, z in _SIDES))
