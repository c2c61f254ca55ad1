"""One ray through the centre of each pixel gives both the picture and its labels."""

from functools import cached_property
from math import sqrt

import numpy as np
from skimage.morphology import thin

from fedtap.data.scenes.scene import Scene

SALIENT_SHARE = 0.6
"""A thing is salient if it covers this share of what the largest thing in view covers."""
FALLOFF = 0.07
"""Light fades by this much for each metre of depth."""
NOISE = 0.015


class View:
    """What a scene's camera sees. Each method returns a field in its stored form.

    Inside, pixels run along the last axis and vectors are in the camera's frame.
    """

    def __init__(self, scene: Scene, size: tuple[int, int]) -> None:
        self._scene, self._size = scene, size
        self._solids = [solid for thing in scene.things for solid in thing.solids]
        poses = np.array([solid.pose for solid in self._solids])
        self._to_shape = (np.linalg.inv(poses) @ scene.camera).astype(np.float32)

        rays = _rays(size, scene.focal)
        nearest = np.zeros(rays.shape[1], np.float32)
        self._solid = np.zeros(rays.shape[1], np.intp)
        for index, (solid, to_shape) in enumerate(zip(self._solids, self._to_shape, strict=True)):
            nearness = solid.shape.nearness(to_shape[:, 3], to_shape @ rays)
            self._solid[nearness > nearest] = index
            np.maximum(nearest, nearness, out=nearest)
        self._points = rays / nearest
        self._points[3] = 1

        owners = [index for index, thing in enumerate(scene.things) for _ in thing.solids]
        self._thing = np.array(owners)[self._solid].reshape(size)
        self._categories = np.array([thing.category for thing in scene.things], np.uint8)

    def image(self, rng: np.random.Generator) -> np.ndarray:
        """Diffuse shading without shadows, and sensor noise drawn from `rng`."""
        scene = self._scene
        colours, contrasts, waves = (
            np.array(values, np.float32)
            for values in zip(*(solid.material for solid in self._solids), strict=True)
        )
        waves = (waves @ scene.camera[:3].astype(np.float32)).take(self._solid, axis=0)
        first, second = np.cos(np.einsum("nwi,in->wn", waves, self._points))
        texture = 1 + contrasts[self._solid] * np.tanh(4 * first * second)
        lit = scene.ambient + (1 - scene.ambient) * np.maximum(scene.light @ self._normals, 0)
        brightness = texture * lit * np.exp(FALLOFF * (self._points[2] + 2))
        image = (colours * scene.tint).take(self._solid, axis=0) * brightness[:, None]
        image += NOISE * rng.standard_normal(image.shape, np.float32)
        return np.rint(255 * image.clip(0, 1)).astype(np.uint8).reshape(*self._size, 3)

    def semseg(self) -> np.ndarray:
        return self._categories[self._thing]

    def parts(self) -> np.ndarray:
        parts = np.array([solid.part for solid in self._solids], np.uint8)
        return parts[self._solid].reshape(self._size)

    def sal(self) -> np.ndarray:
        areas = np.bincount(self._thing.ravel(), minlength=len(self._categories))
        areas[self._categories == 0] = 0
        return (areas > SALIENT_SHARE * areas.max()).astype(np.uint8)[self._thing]

    def normals(self) -> np.ndarray:
        return self._normals.T.astype(np.float16, order="C").reshape(*self._size, 3)

    def edge(self) -> np.ndarray:
        """Outlines lie on the thing in front, so they do not move when the image is flipped."""
        thing = self._thing
        edge = np.zeros(self._size, bool)
        edge[1:] |= thing[1:] > thing[:-1]
        edge[:-1] |= thing[:-1] > thing[1:]
        edge[:, 1:] |= thing[:, 1:] > thing[:, :-1]
        edge[:, :-1] |= thing[:, :-1] > thing[:, 1:]
        return thin(edge).astype(np.uint8)

    def depth(self) -> np.ndarray:
        """Along the camera's axis."""
        return -self._points[2].reshape(self._size)

    @cached_property
    def _normals(self) -> np.ndarray:
        normals = np.empty_like(self._points[:3])
        for index in np.flatnonzero(np.bincount(self._solid)):
            seen, to_shape = np.flatnonzero(self._solid == index), self._to_shape[index]
            local = self._solids[index].shape.normals(to_shape @ self._points.take(seen, axis=1))
            normals[:, seen] = to_shape[:3, :3].T @ local
        return normals / np.linalg.norm(normals, axis=0)


def _rays(size: tuple[int, int], focal: float) -> np.ndarray:
    """Homogeneous 4×N directions with z = −1, so that distance along a ray is depth."""
    height, width = size
    pixel = 1 / (focal * sqrt(height * width))
    rays = np.zeros((4, height, width), np.float32)
    rays[0] = (np.arange(width) - (width - 1) / 2) * pixel
    rays[1] = ((height - 1) / 2 - np.arange(height))[:, None] * pixel
    rays[2] = -1
    return rays.reshape(4, -1)
