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
NORMALS, UP, FRONT = {"kind": "normals"}, [128, 255, 128], [128, 128, 255]
AS_VECTORS = [pytest.approx(vector, abs=0.005) for vector in ([0, 1, 0], [0, 0, 1])]
COLOURED = {"palette": [*BLACK, *RED, *BLUE, *253 * [9, 8, 7]]}
STACK = {"extension": "tif", "save_all": True, "append_images": [Image.new("L", (3, 1))]}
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
            write(f"images/{sample}.png", np.full((1, 3, 3), ord(sample)))
            write(f"roads/{sample}.{extension}", row if type(row) is bytes else [row], **options)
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
        (THREE | {"ignore": [7, 8, 9]}, [9, 2, 1], {}, [255, 2, 1]),
        (TWO | {"values": [7, 8], "ignore": [0, 3, 4]}, [3, 8, 7], {}, [255, 1, 0]),
        (TWO | {"values": [RED, BLUE], "ignore": [BLACK, UP]}, [BLUE, UP, RED], {}, [1, 255, 0]),
        (THREE | {"first_class": 1, "ignore": 0}, [0, 3, 1], {}, [255, 2, 0]),
        (TWO, [0, 255, 255], {"extension": "jpg"}, [0, 1, 1]),
        (TWO | {"values": [255, 0]}, [0, 255, 255], {"extension": "jpg"}, [1, 0, 0]),
        (TWO | {"threshold": 99}, [0, 140, 255], {"extension": "jpg"}, [0, 1, 1]),
        (SAL | {"ignore": [7, 9]}, [0, 255, 9], {}, [0, 1, 255]),
        (MM | {"ignore": [9, 65535]}, [9, 1500, 500], {"dtype": "u2"}, [0, 1.5, 0.5]),
        (TWO | {"values": [0, 255]}, [0, 255, 0], {}, [0, 1, 0]),
        (TWO | {"ignore": 255}, [0, 255, 1], {}, [0, 255, 1]),
        (TWO | {"values": [RED, BLUE], "ignore": BLACK}, [BLUE, BLACK, RED], {}, [1, 255, 0]),
        (THREE | {"values": [BLUE, RED, BLACK]}, [0, 1, 2], COLOURED, [2, 1, 0]),
        (SAL, [0, 1, 1], {}, [0, 1, 1]),
        (SAL, [0, 1, 1], {"dtype": bool}, [0, 1, 1]),
        (SAL, [0, 1, 1], COLOURED, [0, 1, 1]),
        (SAL, [0, 1, 1], WHITE_FIRST, [1, 0, 0]),
        (SAL | {"values": [BLACK, RED]}, [0, 1, 1], {"palette": [*RED, *BLACK]}, [1, 0, 0]),
        (SAL, [0, 255, 255], {}, [0, 1, 1]),
        (SAL, [0, 255, 255], {"extension": "jpg"}, [0, 1, 1]),
        (SAL, [0, 0, 65535], {"dtype": "u2"}, [0, 0, 1]),
        (SAL | {"threshold": 127}, [127, 128, 255], {}, [0, 1, 1]),
        (SAL | {"threshold": 0.5}, [0.1, 0.9, 1], {"extension": "npy", "dtype": "f4"}, [0, 1, 1]),
        (SAL | {"threshold": 0, "ignore": 255}, [0, 15, 255], COLOURED, [0, 1, 255]),
        (SAL | {"values": [0, 4095]}, [0, 0, 4095], {"dtype": "u2"}, [0, 0, 1]),
        (SAL | {"ignore": 255}, [0, 1, 255], {}, [0, 1, 255]),
        (SAL | {"values": [2, 1], "ignore": 3}, [1, 2, 3], {}, [1, 0, 255]),
        ({"kind": "edge", "ignore": 128}, [0, 128, 255], {}, [0, 255, 1]),
        (MM | {"ignore": 65535}, [500, 1500, 65535], {"dtype": "u2"}, [0.5, 1.5, 0]),
        (MM | {"unit": 1 / 256}, [0, 128, 512], {"dtype": "u2"}, [0, 0.5, 2]),
        (MM | {"unit": "m"}, [np.nan, 1, 2], {"extension": "tif", "dtype": "f4"}, [0, 1, 2]),
        (MM | {"unit": "m"}, [np.inf, 1, 2], {"extension": "npy", "dtype": "f4"}, [0, 1, 2]),
        (NORMALS, [BLACK, UP, FRONT], {}, [[0, 0, 0], *AS_VECTORS]),
        (NORMALS, [[128] * 3, UP, FRONT], {}, [[0, 0, 0], *AS_VECTORS]),
    ],
)
def test_labels_as_people_store_them(load, declared, row, options, expected):
    assert load(declared, row, **options) == expected


@pytest.mark.parametrize(
    ("declared", "row", "options", "message"),
    [
        (THREE, [0, 1, 3], {}, "holds 3, which is no class from 0 to 2"),
        (THREE, [0, 1, 3], {}, "`ignore: 3`.*`first_class: 1` and `ignore: 0`"),
        (THREE | {"ignore": 0}, [0, 1, 3], {}, "write `first_class: 1` if the classes are 1 to 3,"),
        (THREE | {"ignore": 0}, [0, 1, 9], {}, "`ignore: [0, 9]`"),
        (THREE | {"first_class": 1}, [0, 1, 3], {}, "no class from 1 to 3.*`ignore: 0`"),
        (THREE, b"", {"extension": "nii.gz"}, ".nii.gz exists, but only .png"),
        (TWO, [0, 255, 0], {}, "`ignore: 255`.*`values: [0, 255]`"),
        (THREE, [RED, BLUE, RED], {}, "colour under `values`"),
        (TWO | {"values": [RED, BLUE]}, [RED, BLUE, [1, 2, 3]], {}, "holds [1, 2, 3]"),
        (TWO, [0, 1, 1], WHITE_FIRST, "greys that differ from its indices"),
        (THREE, [0, 0.5, 1], {"extension": "npy", "dtype": float}, "fractions"),
        (THREE, [0, 1, 2], {"extension": "jpg"}, ".jpg exists, but only .png.*JPEG does not keep"),
        (SAL, [0, 1, 255], {}, "values are 0, 1, 255, so.*`ignore`"),
        (SAL, [0, 1, 2], {}, "values are 0, 1, 2, so.*`values"),
        (SAL, [0, 128, 255], {}, "in doubt.*`threshold`"),
        (SAL, [0, 15, 255], COLOURED, "palette indices are 0, 15, 255"),
        (SAL, [0, 0, 255], COLOURED, "palette indices are 0, 255"),
        (SAL, [0, 0, 4095], {"dtype": "u2"}, "values are 0, 4095"),
        (SAL, [0, 1, 1], {"palette": [*RED, *BLACK]}, "foreground's index as black.*`values"),
        (MM, [500, 1500, 65535], {"dtype": "u2"}, "holds 65535.*`ignore: 65535`"),
        (SAL, [0, 1, 1], {"extension": "jpg"}, "JPEG does not keep so faint a mask"),
        (SAL, [0, 128, 255], {"extension": "jpg", "quality": 100}, "in doubt"),
        (SAL | {"values": [0, 1]}, [0, 1, 1], {"extension": "jpg"}, "JPEG does not keep the exact"),
        (SAL, [0, np.nan, 1], {"extension": "npy", "dtype": float}, "NaN"),
        (SAL, [0, 0, 0], {}, "no two labelled pixels differ"),
        (THREE, [0, 0, 255], {}, "no two labelled pixels differ"),
        (MM, b"P2 3 1 4095 0 1000 2000 ", {"extension": "pgm"}, "would rescale its values"),
        (THREE, [0, 1, 2], STACK, "stack of pages"),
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


@pytest.fixture
def load_all(write, root):
    """Saves these masks for training and again for testing, and reads them back."""

    def run(declared, masks, extension="png", palettes=(None, None)):
        for shift, split in enumerate(("train", "val")):
            for index, (mask, palette) in enumerate(zip(masks, palettes, strict=False)):
                write(f"{split}/images/{index}.png", np.full(np.shape(mask), 2 * index + shift))
                write(f"{split}/roads/{index}.{extension}", mask, palette=palette)
        split = prepare(root, declared).test
        return [split.get("roads", index).tolist() for index in range(len(masks))]

    return run


@pytest.mark.parametrize("extension", ["png", "gif"])
@pytest.mark.parametrize("declared", [SAL, TWO, THREE])
def test_palettes_must_agree_on_the_indices_in_use(load_all, declared, extension):
    masks, palettes = 2 * [[[0, 1]]], ([*BLACK, *RED], [*BLACK, *BLUE])
    with pytest.raises(InputError, match=r"roads/.*index 1 is .* here, but .*roads/.*`values"):
        load_all(declared, masks, extension, palettes)
    by_colour = THREE | {"values": [BLACK, RED, BLUE]}
    assert load_all(by_colour, masks, extension, palettes) == [[[0, 1]], [[0, 2]]]
    palettes = [*BLACK, *RED, *BLUE], [*BLACK, *RED, *RED]
    assert load_all(declared, masks, extension, palettes) == masks


@pytest.mark.parametrize(
    ("keys", "message"),
    [({}, "only value beside 0 is (1|255) here"), ({"threshold": 127}, "scale is 0 to (1|255) ")],
)
def test_masks_must_agree_on_their_foreground(load_all, keys, message):
    masks = [[0, 1]], [[0, 255]]
    with pytest.raises(InputError, match=f"roads/.*{message}.*roads/"):
        load_all(SAL | keys, masks)
    assert load_all(SAL | {"ignore": 255}, masks) == [[[0, 1]], [[0, 255]]]
    assert load_all(SAL | {"threshold": 0}, masks) == [[[0, 1]], [[0, 1]]]
    assert load_all(SAL | keys, ([[0, 0]], [[0, 255]])) == [[[0, 0]], [[0, 1]]]


def test_a_source_forgets_what_its_files_held_before_they_were_mended(load, root, write):
    load(SAL, [0, 1, 1])
    source = Folder(Folder.Options(root=root, labels={"roads": SAL}))
    for foreground in (1, 255):
        for sample in "ab":
            write(f"roads/{sample}.png", [[0, foreground, 0]])
        assert cache.prepare(source, ["roads"]).test.get("roads", 0).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("grey", [60, 200])
def test_a_jpeg_mask_may_ripple_but_not_have_a_grey_patch(load_all, grey):
    disc = np.hypot(*np.indices((32, 32)) - 20) < 9
    assert load_all(SAL, [255 * disc], "jpg") == [disc.tolist()]
    bands = np.tile(np.repeat([0, grey, 255], 8), (8, 1))
    with pytest.raises(InputError, match=r"0\.jpg: it holds grey.*`threshold`"):
        load_all(SAL, [bands], "jpg")
    assert load_all(SAL | {"threshold": 230}, [bands], "jpg") == [(bands == 255).tolist()]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"kind": "segmentation"}, "Valid: semseg"),
        ({"kind": "semseg"}, "needs `classes`"),
        ({"kind": "depth"}, "needs `unit`"),
        (MM | {"unit": "feet"}, "write m, cm, mm"),
        (MM | {"unit": True}, "valid number"),
        (SAL | {"unit": "m"}, "takes no `unit`"),
        (SAL | {"values": [0, 9], "threshold": 4}, "remove one"),
        (THREE | {"classes": 1}, "count from 2 to 255"),
        (THREE | {"classes": 256}, "count from 2 to 255"),
        (THREE | {"values": [0, 1, 1]}, "3 different entries"),
        (THREE | {"ignore": RED}, "A colour needs colours under `values`"),
        (THREE | {"values": [1, 2, 3], "first_class": 1}, "remove one"),
        (THREE | {"threshold": 1}, "only two classes"),
        (SAL | {"path": "m/{name}.png"}, "may hold only"),
        (SAL | {"path": "m/*.png"}, "may hold only"),
        (SAL | {"path": "m/{id}.nii"}, "does not read .nii"),
        (SAL | {"path": "{site}/m/{id}.png"}, "needs {site}"),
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
    add("test", "other", 10)
    with pytest.raises(InputError, match="same picture as"):
        load()


def test_a_missing_split_names_the_layout(write, root):
    write("train/images/a.png", [[0]])
    with pytest.raises(InputError, match=r"val/images is missing.*data\.val"):
        prepare(root)


@pytest.fixture
def tagged(write, root):
    """Saves photos with an orientation tag, and reads one back."""

    def run(orientation, photo, mask, extension="png", **options):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        for shift, split in enumerate(("val", "train")):
            write(f"{split}/images/a.{extension}", np.add(photo, shift), exif=exif)
            write(f"{split}/roads/a.png", mask)
        return prepare(root, **options).test.get("image", 0)[..., 0].tolist()

    return run


def test_a_quarter_turn_is_applied_if_the_labels_shape_confirms_it(tagged):
    assert tagged(6, [[10, 20]], [[0], [1]]) == [[10], [20]]
    with pytest.raises(InputError, match=r"roads/a\.png.*data\.exif"):
        tagged(6, [[10, 20]], [[0, 1]])


@pytest.mark.parametrize("extension", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turn_that_no_shape_confirms_needs_the_owners_word(tagged, orientation, extension):
    photo = np.array([[10, 20], [30, 40]])
    shown = [photo[:, ::-1], photo[::-1, ::-1], photo[::-1], photo.T]
    shown += [photo.T[:, ::-1], photo.T[::-1, ::-1], photo.T[::-1]]
    files = orientation, photo, np.eye(2), extension
    with pytest.raises(InputError, match=r"images/a\..*data\.exif=apply.*data\.exif=ignore"):
        tagged(*files)
    assert tagged(*files, exif="ignore") == photo.tolist()
    assert tagged(*files, exif="apply") == shown[orientation - 2].tolist()
