import subprocess
import sys
from dataclasses import replace
from math import hypot

import numpy as np
import pytest
from pydantic import ValidationError
from skimage.morphology import thin

from fedtap.data.scenes import Scenes, shapes
from fedtap.data.scenes.layout import draw_scene
from fedtap.data.scenes.render import View
from fedtap.data.scenes.scene import Material, Scene, Solid, Thing, place, turn

FIELDS = ("image", "semseg", "parts", "sal", "normals", "edge", "depth")
GREY = Material((0.5, 0.5, 0.5), 0, np.zeros((2, 3)))


def scenes(**options):
    return Scenes(Scenes.Options(**options))


def before_a_wall(*solids, size=(41, 41)):
    """The camera is at the origin with a wall 8 m ahead; the solids have classes 1, 2, ..."""
    wall = Solid(shapes.HALF_SPACE, place((0, 0, -8)) @ turn("x", np.pi / 2), GREY)
    things = [Thing(category, [solid]) for category, solid in enumerate([wall, *solids])]
    return View(Scene(things, place(0), 1.0, np.array([0, 0, 1.0]), 0.3, np.ones(3)), size)


@pytest.fixture(scope="module")
def samples():
    source = scenes(train_images=100)
    read = [source.read(sample, FIELDS) for sample in source.ids("train")]
    return {field: np.stack([sample[field] for sample in read]) for field in FIELDS}


@pytest.mark.parametrize(
    ("shape", "lift", "depth", "normal"),
    [
        (shapes.BALL, 0, 3, (0, 0, 1)),
        (shapes.BALL, -0.6, 3.2, (0, 0.6, 0.8)),
        (shapes.BOX, 0.5, 3, (0, 0, 1)),
        (shapes.CYLINDER, 0.5, 3, (0, 0, 1)),
        (shapes.CONE, 0.25, 3.75, (0, 0.5**0.5, 0.5**0.5)),
        (shapes.PYRAMID, 0.75, 3.25, (0, 0.5**0.5, 0.5**0.5)),
    ],
)
def test_the_central_ray_meets_a_unit_shape_four_metres_away(shape, lift, depth, normal):
    view = before_a_wall(Solid(shape, place((0, lift, -4)), GREY))
    assert view.depth()[20, 20] == pytest.approx(depth, abs=1e-4)
    assert view.normals()[20, 20] == pytest.approx(normal, abs=1e-3)
    assert view.depth()[0, 0] == pytest.approx(8)


def test_a_cone_ends_at_its_apex_and_a_cylinder_has_a_lid():
    assert not before_a_wall(Solid(shapes.CONE, place((0, 0, -4)), GREY)).semseg()[:20].any()
    view = before_a_wall(Solid(shapes.CYLINDER, place((0, -2, -4)), GREY))
    assert view.normals()[30, 20] == pytest.approx((0, 1, 0))
    assert view.depth()[30, 20] == pytest.approx(4.1)


def test_a_box_covers_and_outlines_the_pixels_that_perspective_gives():
    view = before_a_wall(Solid(shapes.BOX, place((0, 0, -5)), GREY))
    face = np.zeros((41, 41), np.uint8)
    face[10:31, 10:31] = 1  # 41 pixels × 1 m / 4 m on each side of the centre
    assert np.array_equal(view.semseg(), face)
    face[11:30, 11:30] = 0
    assert np.array_equal(view.edge(), thin(face))


def test_the_nearer_thing_hides_the_farther_and_only_the_larger_is_salient():
    near = Solid(shapes.BALL, place((0, 0, -2), 0.15), GREY)
    view = before_a_wall(near, Solid(shapes.BOX, place((0, 0, -5)), GREY))
    assert view.semseg()[20, [0, 12, 20]].tolist() == [0, 2, 1]
    assert np.array_equal(view.sal(), view.semseg() == 2)


def test_shading_follows_the_normal():
    view = before_a_wall(Solid(shapes.BALL, place((0, 0, -4), 1.5), GREY))
    ball = view.semseg() == 1
    brightness = view.image(np.random.default_rng(0)).mean(2)
    assert np.corrcoef(brightness[ball], view.normals()[ball, 2])[0, 1] > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_normals_are_those_of_the_surface_that_depth_describes(seed):
    scene = draw_scene(np.random.default_rng(seed))
    view = View(scene, (128, 200))
    rows, columns = np.mgrid[:128, :200]
    focal = scene.focal * 160
    rays = np.dstack([(columns - 99.5) / focal, (63.5 - rows) / focal, -np.ones((128, 200))])
    down, right = np.gradient(rays * view.depth()[..., None], axis=(0, 1))
    expected = np.cross(down, right)
    cosine = (expected * view.normals()).sum(2) / np.linalg.norm(expected, axis=2)
    for category in np.unique(view.semseg()):
        assert np.median(cosine[view.semseg() == category]) > 0.995


@pytest.mark.parametrize("seed", range(4))
def test_a_mirrored_scene_has_the_flipped_labels(seed):
    scene = draw_scene(np.random.default_rng(seed))
    mirrored = replace(scene, camera=scene.camera @ place(0, (-1, 1, 1)))
    view, mirror = View(scene, (48, 48)), View(mirrored, (48, 48))
    for field in ("semseg", "parts", "sal", "depth"):
        np.testing.assert_allclose(getattr(mirror, field)(), getattr(view, field)()[:, ::-1], 1e-4)
    np.testing.assert_allclose(mirror.normals(), view.normals()[:, ::-1] * (-1, 1, 1), atol=2e-3)
    # Thinning may choose either side of a line that is two pixels wide.
    assert mirror.edge()[view.edge()[:, ::-1] == 1].mean() > 0.8


@pytest.mark.parametrize("size", [(48, 48), (1, 1), (3, 200), (200, 3), (512, 512)])
def test_fields_have_their_stored_form_at_any_size(size):
    sample = scenes(size=size).read("test-3", FIELDS)
    assert {field: (array.dtype, array.shape) for field, array in sample.items()} == {
        "image": (np.uint8, (*size, 3)),
        "normals": (np.float16, (*size, 3)),
        "depth": (np.float32, size),
        **dict.fromkeys(["semseg", "parts", "sal", "edge"], (np.uint8, size)),
    }
    assert ((sample["depth"] > 0) & (sample["depth"] < 10)).all()
    np.testing.assert_allclose(np.linalg.norm(sample["normals"], axis=2), 1, atol=2e-3)


def test_every_class_and_part_is_common(samples):
    for task in ("semseg", "parts"):
        shares = np.bincount(samples[task].ravel()) / samples[task].size
        assert len(shares) == len(scenes().labels[task].classes)
        assert shares.min() > 0.01


def test_most_scenes_have_a_figure_and_only_it_has_parts(samples):
    figure = samples["semseg"] == scenes().labels["semseg"].classes.index("figure")
    assert np.array_equal(figure, samples["parts"] > 0)
    assert 0.65 < figure.any((1, 2)).mean() < 0.95


def test_every_scene_has_a_salient_thing_and_thin_edges(samples):
    assert samples["sal"].any((1, 2)).all()
    assert not samples["sal"][samples["semseg"] == 0].any()
    assert all(edge.any() and np.array_equal(thin(edge), edge) for edge in samples["edge"])


def test_an_edge_one_pixel_off_matches_but_not_two():
    assert 2**0.5 < scenes().labels["edge"].max_distance * hypot(48, 48) < 2


def test_a_sample_depends_on_seed_split_and_index_alone(samples):
    source = scenes(train_images=8, test_images=9)
    train, test = source.ids("train"), source.ids("test")
    assert (len(train), len(test), len({*train, *test})) == (8, 9, 17)
    for field in FIELDS:
        assert np.array_equal(source.read(train[7], [field])[field], samples[field][7])
    for other in (source.read(test[7], ["depth"]), scenes(seed=1).read(train[7], ["depth"])):
        assert not np.allclose(other["depth"], samples["depth"][7])


@pytest.mark.parametrize("option", [{"train_images": 0}, {"test_images": 0}, {"seed": -1}])
def test_impossible_options_are_refused(option):
    with pytest.raises(ValidationError, match=next(iter(option))):
        scenes(**option)


def test_rendering_does_not_load_torch():
    code = "import sys, fedtap.data.scenes; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
