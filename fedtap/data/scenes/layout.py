"""Random scenes. Every draw is symmetric between left and right, so a mirrored scene is as likely.

The camera stands above the origin and looks along −z, tilted down.
"""

from math import dist, pi

import numpy as np

from fedtap.data.scenes import shapes
from fedtap.data.scenes.figure import figure
from fedtap.data.scenes.materials import paint, plaster
from fedtap.data.scenes.scene import Scene, Solid, Thing, place, turn

CLASSES = ("background", "ball", "box", "cylinder", "cone", "pyramid", "figure")
FIGURE = CLASSES.index("figure")
FIGURE_SHARE = 0.8
SPACING = 0.9
"""The least distance between the feet of two things."""

_CENTRED, _FROM_APEX = place((0, 0.5, 0), (1, 0.5, 1)), place((0, 1, 0))
_OBJECTS = {
    # The shape, the pose that makes it one unit tall, and the range of its height over its radius.
    "ball": (shapes.BALL, _CENTRED, (1.9, 2.1)),
    "box": (shapes.BOX, place((0, 0.5, 0), (0.85, 0.5, 0.85)), (1.4, 2.6)),
    "cylinder": (shapes.CYLINDER, place((0, 0.5, 0), (0.75, 0.5, 0.75)), (2.2, 3.4)),
    "cone": (shapes.CONE, _FROM_APEX, (2.8, 3.8)),
    "pyramid": (shapes.PYRAMID, place((0, 1, 0), (1.1, 1, 1.1)), (1.8, 2.6)),
}


def draw_scene(rng: np.random.Generator) -> Scene:
    has_figure = rng.random() < FIGURE_SHARE
    spots = [(rng.uniform(-0.55, 0.55), -rng.uniform(2.0, 2.9))] if has_figure else []
    things = [_figure(rng, spot) for spot in spots]
    count = rng.integers(4, 7)
    for across, away in rng.uniform((-0.45, 2.1), (0.45, 4.2), (20, 2)).tolist():
        spot = (across * away, -away)
        if len(spots) < count and all(dist(spot, other) > SPACING for other in spots):
            spots.append(spot)
            things.append(_object(rng, spot))
    back_to_front = sorted(range(len(spots)), key=lambda index: spots[index][1])
    camera = place((0, rng.uniform(1.2, 1.7), 0)) @ turn("x", -rng.uniform(0.18, 0.32))
    light = rng.uniform((-0.8, 0.4, 0.4), (0.8, 1, 1))
    return Scene(
        things=_room(rng) + [things[index] for index in back_to_front],
        camera=camera @ turn("z", rng.uniform(-0.08, 0.08)),
        focal=rng.uniform(1.05, 1.25),
        light=light / np.linalg.norm(light),
        ambient=rng.uniform(0.25, 0.5),
        tint=rng.uniform(0.9, 1.1, 3) * rng.uniform(0.9, 1.2),
    )


def _room(rng: np.random.Generator) -> list[Thing]:
    """Four walls, a ceiling and a floor, so that every ray ends somewhere."""
    heading = turn("y", rng.uniform(-0.7, 0.7))
    walls, floor = plaster(rng), plaster(rng)
    far, left, right = rng.uniform((5, 3.5, 3.5), (6.5, 4.5, 4.5))
    poses = (
        place((0, 0, -far)) @ turn("x", pi / 2),
        place((0, 0, 1)) @ turn("x", -pi / 2),
        place((-left, 0, 0)) @ turn("z", -pi / 2),
        place((right, 0, 0)) @ turn("z", pi / 2),
        place((0, 3.2, 0)) @ turn("x", pi),
    )
    solids = [Solid(shapes.HALF_SPACE, heading @ pose, walls) for pose in poses]
    solids.append(Solid(shapes.HALF_SPACE, heading, floor))
    return [Thing(0, [solid]) for solid in solids]


def _object(rng: np.random.Generator, spot: tuple[float, float]) -> Thing:
    category = int(rng.integers(1, FIGURE))
    shape, upright, slenderness = _OBJECTS[CLASSES[category]]
    radius = rng.uniform(0.33, 0.52)
    size = (radius, radius * rng.uniform(*slenderness), radius)
    pose = place((spot[0], 0, spot[1]), size) @ turn("y", rng.uniform(-pi, pi)) @ upright
    return Thing(category, [Solid(shape, pose, paint(rng, category / FIGURE))])


def _figure(rng: np.random.Generator, spot: tuple[float, float]) -> Thing:
    feet = place((spot[0], 0, spot[1]), rng.uniform(0.85, 1)) @ turn("y", rng.uniform(-0.7, 0.7))
    return Thing(FIGURE, figure(rng, feet))
