import json

import numpy as np
import pytest

from fedtap.data import cache
from fedtap.data.nyud import CLASSES, Nyud
from fedtap.errors import InputError

FIELDS = ["semseg", "edge", "normals", "depth"]
SEMSEG = [[0, 1, 40]]
EDGE = np.array([[1, 0, 1]])
DEPTH = np.array([[0, 1.5, 9.25]])
NORMALS = [[41, 194, 245], [51, 204, 255], [51, 204, 255]]

RELEASES = {
    "NYUDv2": {
        "images/{}.png": (np.full((1, 3, 3), 80),),
        "segmentation/{}.png": (SEMSEG,),
        "edge/{}.png": (255 * EDGE,),
        "normals/{}.png": ([NORMALS],),
        "depth/{}.npy": (DEPTH, "f4"),
    },
    "NYUD_MT of MTI-Net": {
        "images/{}.jpg": (np.full((1, 3, 3), 80),),
        "segmentation/{}.png": (SEMSEG,),
        "edge/{}.npy": (EDGE, "f8"),
        "normals/{}.npy": (2 * np.array([NORMALS]) / 255 - 1, "f8"),
        "depth/{}.npy": (DEPTH[..., None], "f8"),
    },
    "NYUD_MT of ASTMT": {
        "images/{}.jpg": (np.full((1, 3, 3), 80),),
        "segmentation/{}.mat": ({"segmentation": np.array(SEMSEG, float)},),
        "edge/{}.png": (255 * EDGE,),
        "normals/{}.jpg": ([NORMALS],),
        "depth/{}.mat": ({"depth": DEPTH},),
    },
    "depth in millimetres": {
        "images/{}.JPG": (np.full((1, 3, 3), 80),),
        "segmentation/{}.PNG": (SEMSEG,),
        "edge/{}.png": (255 * EDGE,),
        "normals/{}.png": ([NORMALS],),
        "depth/{}.png": (1000 * DEPTH, "u2"),
    },
}


@pytest.fixture
def release(write, root):
    def make(name="depth in millimetres"):
        for split, sample in (("train", "0001"), ("val", "0002")):
            write(f"gt_sets/{split}.txt", sample)
            for pattern, content in RELEASES[name].items():
                dark = split == "train" and pattern.startswith("images")
                write(pattern.format(sample), *([np.zeros((1, 3, 3))] if dark else content))
        return Nyud(Nyud.Options(root=root))

    return make


@pytest.mark.parametrize("name", RELEASES)
def test_every_release_gives_the_same_sample(release, name):
    split = cache.prepare(release(name), FIELDS).test
    assert split.ids == ("0002",)
    assert split.get("image", 0).tolist() == [3 * [[80, 80, 80]]]
    assert split.get("semseg", 0).tolist() == [[255, 0, 39]]
    assert split.get("edge", 0).tolist() == [[1, 0, 1]]
    assert split.get("depth", 0).tolist() == [[0, 1.5, 9.25]]
    assert split.get("normals", 0)[0, 1] == pytest.approx([-0.6, 0.6, 1], abs=0.03)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("segmentation/0002.PNG", [[0, 1, 41]], "value 41.*40-class"),
        ("depth/0002.png", [[0, 1, 2]], "16-bit millimetres"),
        ("edge/0002.png", [[[255, 0, 0]] * 3], "in colour"),
        ("edge/0002.png", [[0, 1, 255]], "values are 0, 1, 255"),
        ("normals/0002.png", [[1, 2, 3]], "holds no normals"),
    ],
)
def test_a_wrong_label_is_refused_by_name(release, write, name, content, message):
    source = release()
    write(name, content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        cache.prepare(source, FIELDS)


def test_a_sensors_mark_for_unknown_depth_is_not_read_as_65_metres(release, write):
    source = release()
    write("depth/0002.png", [[500, 1500, 65535]], "u2")
    with pytest.raises(InputError, match=r"0002\.png: it holds 65535.*Write 0"):
        cache.prepare(source, FIELDS)


def test_a_palette_of_greys_is_not_taken_for_its_indices(release, write):
    source = release()
    write("segmentation/0002.PNG", [[0, 1, 2]], palette=[0, 0, 0, 5, 5, 5, 40, 40, 40])
    with pytest.raises(InputError, match=r"0002\.PNG: its palette shows greys.*plain grey PNG"):
        cache.prepare(source, FIELDS)


def test_real_frames(real_data, cache_dir):
    source = Nyud(Nyud.Options(root=real_data / "nyud-small"))
    data = cache.prepare(source, FIELDS)
    assert (len(data.train), len(data.test)) == (795, 654)
    assert np.unique(data.test.sizes, axis=0).tolist() == [[120, 160]]
    assert source.labels["edge"].max_distance == 0.011

    names = json.loads((real_data / "nyud-small" / "classes.json").read_text())["seg40"]
    respelt = [name.replace(" ", "").replace("refridg", "refrig") for name in names]
    assert [name.replace(" ", "") for name in CLASSES] == respelt

    semseg, normals, depth = (
        np.stack([data.test.get(field, index) for index in range(100)])
        for field in ("semseg", "normals", "depth")
    )
    assert normals[semseg == CLASSES.index("floor"), 1].mean(dtype=float) > 0.7
    assert normals[semseg == CLASSES.index("ceiling"), 1].mean(dtype=float) < -0.5
    assert 2 < np.median(depth) < 4
