"""A jointed figure of ten ellipsoids, stout enough for its limbs to show in a small image."""

import numpy as np

from fedtap.data.scenes.materials import paint, skin
from fedtap.data.scenes.scene import Material, Solid, place, turn
from fedtap.data.scenes.shapes import BALL

PARTS = ("background", "head", "torso", "upper arm", "lower arm", "upper leg", "lower leg")
HEAD, TORSO, UPPER_ARM, LOWER_ARM, UPPER_LEG, LOWER_LEG = range(1, 7)

ARM = (0.34, 0.095)
LEG = (0.40, 0.12)
"""The length and the radius of each of a limb's two segments."""


def figure(rng: np.random.Generator, feet: np.ndarray) -> list[Solid]:
    """A figure in a random posture, about 1.7 tall, standing at the pose `feet`."""
    bare, shirt, trousers = skin(rng), paint(rng, 0.95), paint(rng, 0.62)
    sleeves = bare if rng.random() < 0.6 else shirt
    shins = bare if rng.random() < 0.3 else trousers
    hips = feet @ place((0, 0.8, 0))
    trunk = hips @ turn("z", rng.uniform(-0.2, 0.2))
    solids = [
        Solid(BALL, trunk @ place((0, 0.28, 0), (0.25, 0.38, 0.17)), shirt, TORSO),
        Solid(BALL, trunk @ place((0, 0.77, 0), (0.16, 0.18, 0.16)), bare, HEAD),
    ]
    for side in (-1, 1):
        shoulder = trunk @ place((0.21 * side, 0.5, 0)) @ turn("z", side * rng.uniform(0.3, 1.9))
        shoulder = shoulder @ turn("x", rng.uniform(-0.6, 0.3))
        elbow = turn("z", side * rng.uniform(-0.7, 1.2))
        solids += _limb(shoulder, elbow, ARM, (shirt, sleeves), (UPPER_ARM, LOWER_ARM))
        hip = hips @ place((0.12 * side, 0, 0)) @ turn("z", side * rng.uniform(0.03, 0.45))
        hip = hip @ turn("x", rng.uniform(-0.6, 0.2))
        knee = turn("x", rng.uniform(0, 0.7))
        solids += _limb(hip, knee, LEG, (trousers, shins), (UPPER_LEG, LOWER_LEG))
    return solids


def _limb(
    root: np.ndarray,
    bend: np.ndarray,
    build: tuple[float, float],
    materials: tuple[Material, Material],
    parts: tuple[int, int],
) -> list[Solid]:
    """Two segments that hang from `root` and overlap at the joint between them."""
    length, radius = build
    segment = place((0, -length / 2, 0), (radius, 0.68 * length, radius))
    joints = root, root @ place((0, -length, 0)) @ bend
    return [
        Solid(BALL, joint @ segment, material, part)
        for joint, material, part in zip(joints, materials, parts, strict=True)
    ]
