import re
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from pydantic import ValidationError
from ruamel.yaml import YAML

from fedtap.data import cache
from fedtap.data.folder import Folder
from fedtap.errors import InputError
from fedtap.tasks.label import Label

SAL = {"kind": "sal"}
TWO = {"kind": "semseg", "classes": ["land", "road"]}
THREE = {"kind": "semseg", "classes": 3}
MM = {"kind": "depth", "unit": "mm"}
RED, BLUE, BLACK = [255, 0, 0], [0, 0, 255], [0, 0, 0]
COLOURED = {"palette": [*BLACK, *RED, *BLUE, *253 * [9, 8, 7]]}
WHITE_FIRST = {"palette": [255, 255, 255, *BLACK]}


def prepare(root, declared=SAL, **options):
    source = Folder(Folder.Options(root=root, labels={"roads": declared}, **options))
    return cache.prepare(source, ["roads"])


@pytest.fixture
def load(write, root):
    """Saves one row of three pixels as every sample's label, and reads it back."""

    def run(declared, row, extension="png", **options):
        for split, sample in (("train", "a"), ("val", "b")):
            write(f"{split}.txt", sample)
            write(f"images/{sample}.png", np.zeros((1, 3, 3)))
            write(f"roads/{sample}.{extension}", [row], **options)
        return prepare(root, declared).test.get("roads", 0)[0].tolist()

    return run


@pytest.mark.parametrize(
    ("declared", "row", "options", "expected"),
    [
        (THREE, [0, 2, 255], {}, [0, 2, 255]),
        (THREE, [0, 2, 255], COLOURED, [0, 2, 255]),
        (THREE, [[0] * 3, [2] * 3, [1] * 3], {}, [0, 2, 1]),
        (THREE, [0, 2, 1], {"extension": "npy", "dtype": float}, [0, 2, 1]),
        (THREE | {"ignore": 0}, [0, 2, 1], {}, [255, 2, 1]),
        (THREE | {"ignore": -1}, [-1, 2, 1], {"extension": "npy", "dtype": int}, [255, 2, 1]),
        (THREE | {"ignore": 65535}, [65535, 2, 1], {"dtype": "u2"}, [255, 2, 1]),
        (THREE | {"values": [7, 3, 5], "ignore": 0}, [3, 7, 0], {}, [1, 0, 255]),
        (TWO | {"values": [0, 255]}, [0, 255, 0], {}, [0, 1, 0]),
        (TWO | {"ignore": 255}, [0, 255, 1], {}, [0, 255, 1]),
        (TWO | {"values": [RED, BLUE], "ignore": BLACK}, [BLUE, BLACK, RED], {}, [1, 255, 0]),
        (THREE | {"values": [BLUE, RED, BLACK]}, [0, 1, 2], COLOURED, [2, 1, 0]),
        (SAL, [0, 1, 1], {}, [0, 1, 1]),
        (SAL, [0, 1, 1], {"dtype": bool}, [0, 1, 1]),
        (SAL, [0, 1, 1], COLOURED, [0, 1, 1]),
        (SAL, [0, 1, 1], WHITE_FIRST, [1, 0, 0]),
        (SAL, [127, 128, 255], {}, [0, 1, 1]),
        (SAL, [0, 300, 65535], {"dtype": "u2"}, [0, 0, 1]),
        (SAL, [0.1, 0.9, 1], {"extension": "npy", "dtype": "f4"}, [0, 1, 1]),
        (SAL | {"ignore": 255}, [0, 1, 255], {}, [0, 1, 255]),
        (SAL | {"values": [2, 1], "ignore": 3}, [1, 2, 3], {}, [1, 0, 255]),
        ({"kind": "edge", "ignore": 128}, [0, 128, 255], {}, [0, 255, 1]),
        (MM | {"ignore": 65535}, [0, 1500, 65535], {"dtype": "u2"}, [0, 1.5, 0]),
        (MM | {"unit": 1 / 256}, [0, 128, 512], {"dtype": "u2"}, [0, 0.5, 2]),
        (MM | {"unit": "m"}, [np.nan, np.inf, 2], {"extension": "tif", "dtype": "f4"}, [0, 0, 2]),
        (
            {"kind": "normals"},
            [BLACK, [128] * 3, [128, 128, 255]],
            {},
            [[0, 0, 0], [0, 0, 0], pytest.approx([0, 0, 1], abs=0.005)],
        ),
    ],
)
def test_labels_as_people_store_them(load, declared, row, options, expected):
    assert load(declared, row, **options) == expected


@pytest.mark.parametrize(
    ("declared", "row", "options", "message"),
    [
        (THREE, [0, 1, 3], {}, "holds 3, which is no class from 0 to 2"),
        (TWO, [0, 255, 0], {}, "`ignore: 255`.*`values: [0, 255]`"),
        (THREE, [RED, BLUE, RED], {}, "colour under `values`"),
        (TWO | {"values": [RED, BLUE]}, [RED, BLUE, [1, 2, 3]], {}, "holds [1, 2, 3]"),
        (TWO, [0, 1, 1], WHITE_FIRST, "greys that differ from its indices"),
        (THREE, [0, 0.5, 1], {"extension": "npy", "dtype": float}, "fractions"),
        (THREE, [0, 1, 2], {"extension": "jpg"}, "is missing (looked for .png"),
        (SAL, [0, 1, 255], {}, "neither a 0/1 nor a 0/255 mask"),
        (SAL, [0, 1, 2], {}, "neither a 0/1 nor a 0/255 mask"),
        (SAL, [[*BLACK, 0], [*BLACK, 255], [*BLACK, 0]], {}, "alpha channel"),
        (MM, [RED, BLUE, RED], {}, "16-bit PNG"),
        (MM, 3 * [[9, 9, 9]], {}, "16-bit PNG"),
        (MM, [0, 1, 2], COLOURED, "16-bit PNG"),
        ({"kind": "normals"}, [0, 1, 2], {}, "no normals"),
        ({"kind": "normals"}, 3 * [RED], {"extension": "npy", "dtype": float}, "unit vectors"),
    ],
)
def test_doubtful_labels_are_refused_by_name(load, declared, row, options, message):
    pattern = ".*".join(map(re.escape, message.split(".*")))
    with pytest.raises(InputError, match=f"roads/a.*{pattern}"):
        load(declared, row, **options)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"kind": "segmentation"}, "Valid: semseg"),
        ({"kind": "semseg"}, "needs `classes`"),
        ({"kind": "depth"}, "needs `unit`"),
        (MM | {"unit": "feet"}, "write m, cm, mm"),
        (MM | {"unit": True}, "valid number"),
        (SAL | {"unit": "m"}, "takes no `unit`"),
        (THREE | {"classes": 1}, "count from 2 to 255"),
        (THREE | {"classes": 256}, "count from 2 to 255"),
        (THREE | {"values": [0, 1, 1]}, "3 different entries"),
        (TWO | {"values": [RED, 3]}, "both as numbers or both as colours"),
        (TWO | {"values": [0, 1], "ignore": 1}, "also one of `values`"),
    ],
)
def test_a_wrong_declaration_is_refused(declared, message):
    with pytest.raises(ValidationError, match=message):
        Folder.Options(root="anywhere", labels={"roads": declared})


def test_the_documented_example_loads_and_survives_being_recorded():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    scenario = YAML(typ="safe").load(page.split("```yaml")[1].split("```")[0])
    options = Folder.Options(**scenario["data"])
    assert Folder.Options(**options.model_dump(mode="json")) == options
    assert set(scenario["tasks"]) == set(options.labels)
    assert Folder(options).labels == {
        "roads": Label("semseg", ("land", "road", "water")),
        "buildings": Label("sal"),
        "height": Label("depth", farthest=float("inf")),
    }


@pytest.mark.parametrize("pattern", ["{split}/{folder}/{name}", "{folder}/{split}/{name}"])
def test_sub_folders_as_splits(write, root, pattern):
    def add(split, name, grey):
        photo = pattern.format(split=split, folder="photos", name=f"{name}.JPG")
        write(photo, np.full((1, 2, 3), grey))
        write(pattern.format(split=split, folder="masks", name=f"{name}_gt.png"), [[0, 1]])
        for litter in ("._0.JPG", ".DS_Store", "Thumbs.db", ".ipynb_checkpoints/0.jpg"):
            write(pattern.format(split=split, folder="photos", name=litter), b"junk")

    def load():
        declared = SAL | {"folder": "masks", "suffix": "_gt"}
        return prepare(root, declared, images="photos", val="test")

    add("train", "0", 10)
    add("test", "0", 20)
    assert (load().train.ids, load().test.ids) == (("train/0",), ("test/0",))
    add("train", "city/v1.2", 30)
    assert load().train.ids == ("train/0", "train/city/v1.2")
    assert load().train.get("image", 1)[0, 0, 0] == 30
    add("test", "0", 10)
    with pytest.raises(InputError, match="same picture as"):
        load()


def test_a_missing_split_names_the_layout(write, root):
    write("train/images/a.png", [[0]])
    with pytest.raises(InputError, match=r"val/images is missing.*data\.val"):
        prepare(root)


@pytest.mark.parametrize(
    ("mask", "right", "wrong", "photo"),
    [([[0], [1]], "apply", "ignore", [[10], [20]]), ([[0, 1]], "ignore", "apply", [[10, 20]])],
)
def test_a_photo_with_an_exif_orientation(write, root, mask, right, wrong, photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for split, sample in (("train", "a"), ("val", "b")):
        write(f"{split}.txt", sample)
        write(f"images/{sample}.png", [[10, 20]], exif=exif)
        write(f"roads/{sample}.png", mask)
    assert prepare(root, exif=right).test.get("image", 0)[..., 0].tolist() == photo
    with pytest.raises(InputError, match=r"roads/a\.png.*data\.exif"):
        prepare(root, exif=wrong)
