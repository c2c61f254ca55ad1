"""Patterns, lists and divisions of the `folder` data set, on made miniatures of public ones."""

import itertools
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from fedtap.config.text import parse_overrides, read_yaml
from fedtap.config.tree import assign
from fedtap.data import cache, decode
from fedtap.data.folder import Folder
from fedtap.errors import InputError

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
SAL = {"m": {"kind": "sal"}}
COLOURS = [level for index in range(256) for level in (index, 0, 9)]


def load(root, **data):
    source = Folder(Folder.Options(root=root, **{"labels": SAL} | data))
    return cache.prepare(source, list(source.labels))


@pytest.fixture
def photo(write):
    """Saves a photo that differs from all before it."""
    greys = itertools.count(0, 8)
    return lambda name: write(name, np.full((1, 3, 3), next(greys)))


@pytest.fixture
def pairs(write, photo):
    def save(ids, images="images/{}.png", masks="m/{}.png"):
        for sample in ids:
            photo(images.format(sample))
            write(masks.format(sample), [[0, 255, 0]])

    return save


def cityscapes(write, photo):
    for split, town in [("train", "ulm"), ("train", "bonn"), ("val", "lindau"), ("test", "mainz")]:
        for sample in (f"{split}/{town}/{town}_00000{n}_000019" for n in range(2)):
            photo(f"leftImg8bit/{sample}_leftImg8bit.png")
            write(f"gtFine/{sample}_gtFine_labelIds.png", [[7, 33, 4]])
            write(f"gtFine/{sample}_gtFine_instanceIds.png", [[7, 33000, 4]], "u2")
            write(f"gtFine/{sample}_gtFine_color.png", np.eye(3)[None])
            write(f"gtFine/{sample}_gtFine_polygons.json", "{}")


def ade20k(write, photo):
    for split, short, count in [("training", "train", 3), ("validation", "val", 2)]:
        for sample in (f"{split}/ADE_{short}_{n:08}" for n in range(1, count + 1)):
            photo(f"images/{sample}.jpg")
            write(f"annotations/{sample}.png", [[1, 150, 0]])
    write("objectInfo150.txt", "Idx")


def voc(write, photo):
    ids = [f"2007_{n:06}" for n in range(8)]
    for sample in ids:
        photo(f"JPEGImages/{sample}.jpg")
    for sample in ids[:5]:
        write(f"SegmentationClass/{sample}.png", [[0, 20, 255]], palette=COLOURS)
        write(f"SegmentationObject/{sample}.png", [[0, 1, 255]], palette=COLOURS)
    for task, train, val in [("Main", ids[::2], ids[1::2]), ("Segmentation", ids[:3], ids[3:5])]:
        for name, own in {"train": train, "val": val, "trainval": train + val}.items():
            write(f"ImageSets/{task}/{name}.txt", "\n".join(own))
    write("ImageSets/Main/cat_train.txt", f"{ids[0]} -1")


def camvid(write, photo):
    for split, first, count in [("train", 0, 3), ("val", 3, 2), ("test", 5, 1)]:
        lines = ""
        for name in (f"Seq05VD_f{30 * n:05}.png" for n in range(first, first + count)):
            photo(f"{split}/{name}")
            write(f"{split}annot/{name}", [[0, 10, 11]])
            lines += f"/SegNet/CamVid/{split}/{name} /SegNet/CamVid/{split}annot/{name}\n"
        write(f"{split}.txt", lines)


def nyuv2(write, photo):
    for split, count in [("train", 3), ("val", 2)]:
        for n in range(count):
            write(
                f"{split}/image/{n}.npy", np.full((1, 3, 3), (n + 1) / (count + 1)) ** count, float
            )
            write(f"{split}/label/{n}.npy", [[0, 12, -1]], float)
            write(f"{split}/depth/{n}.npy", [[[0], [1.5], [2]]], float)
            write(f"{split}/normal/{n}.npy", np.eye(3)[None], float)


def kvasir(write, photo):
    for sample in ("cju0qkwl3", "cju0qoxqj", "cju0qx73c", "cju0roawv", "ck2bxiswt"):
        photo(f"images/{sample}.jpg")
        write(f"masks/{sample}.jpg", 255 * np.dstack(3 * [[[0, 1, 1]]]))


def drive(write, photo):
    for split, numbers in [("training", (21, 22, 23)), ("test", (1, 2))]:
        for n in numbers:
            photo(f"{split}/images/{n:02}_{split}.tif")
            write(f"{split}/1st_manual/{n:02}_manual1.gif", [[0, 255, 0]])
            write(f"{split}/mask/{n:02}_{split}_mask.gif", [[255, 255, 0]])


PUBLIC = {
    "Cityscapes": (cityscapes, 4, "val/lindau/lindau_000000_000019", [0, 18, 255]),
    "ADE20K": (ade20k, 3, "validation/ADE_val_00000001", [0, 149, 255]),
    "VOC": (voc, 3, "2007_000003", [0, 20, 255]),
    "CamVid": (camvid, 3, "val/Seq05VD_f00090", [0, 10, 255]),
    "NYUv2": (nyuv2, 3, "val/0", [0, 12, 255]),
    "Kvasir": (kvasir, 4, "cju0qkwl3", [0, 1, 1]),
    "DRIVE": (drive, 3, "test/01", [0, 1, 0]),
}
"""The miniature, its number of training images, and its first test image's id and label."""


def documented(name):
    snippet = PAGE.split(f"\n**{name}**")[1].split("```yaml")[1].split("```")[0]
    return YAML(typ="safe").load(snippet)["data"]


def summary(data):
    return len(data.train), data.test.ids[0], data.test.get("semseg", 0)[0].tolist()


def proposed(root, **data):
    """The settings with those added that their refusal proposes."""
    with pytest.raises(InputError, match="Found under") as refusal:
        load(root, **data)
    line = re.search(r"(?m)^  data\.images=.*", str(refusal.value))[0]
    for key, value in parse_overrides(shlex.split(line)).items():
        assign({"data": data}, key, value)
    return data


@pytest.mark.parametrize("name", list(PUBLIC)[:5])
def test_the_documented_settings_load_a_miniature(root, write, photo, name):
    PUBLIC[name][0](write, photo)
    assert summary(load(root, **documented(name))) == PUBLIC[name][1:]
    options = Folder.Options(root=root, **documented(name))
    assert Folder.Options(**options.model_dump(mode="json")) == options


@pytest.mark.parametrize("name", PUBLIC)
def test_the_proposal_loads_a_miniature(root, write, photo, name):
    PUBLIC[name][0](write, photo)
    labels = documented(name)["labels"] if f"**{name}**" in PAGE else {"semseg": {"kind": "sal"}}
    for label in labels.values():
        label.pop("path", None)
    assert summary(load(root, **proposed(root, labels=labels))) == PUBLIC[name][1:]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("all/{id}_sat.png", "all/{id}_mask.png"),
        ("{split}_{id}.png", "{split}_{id}_anno.png"),
        ("a/img_{id}.png", "b/seg_{id}.png"),
        ("{split}/{id}.png", "{split}_labels/{id}_L.png"),
        ("{site}/{split}/images/{id}.png", "{site}/{split}/masks/{id}.png"),
    ],
)
def test_other_layouts_are_proposed_as_they_were_made(root, pairs, images, masks):
    for n, (site, split, _) in enumerate(itertools.product("ab", ("train", "val"), range(2))):
        pairs([n], *(p.format(site=site, split=split, id="{}") for p in (images, masks)))
    data = proposed(root, labels={"m": {"kind": "sal"}})
    assert (data["images"], data["labels"]["m"]["path"]) == (images, masks)
    loaded = load(root, **data)
    assert len(loaded.train) + len(loaded.test) == 8


def test_what_cannot_be_paired_is_shown(root, write):
    for n in range(3):
        write(f"images/{n}.dcm", b"")
    with pytest.raises(InputError, match=r"(?s)no picture, only \.dcm.*images/0\.dcm and 2 more"):
        load(root)


def test_a_root_one_folder_too_deep_gets_the_right_one_named(root, pairs):
    pairs("ab")
    with pytest.raises(InputError, match=f"Pass data.root={root} instead"):
        load(root / "images")


def test_an_id_may_be_a_folder_and_may_be_repeated(root, pairs):
    pairs("ab", "{0}/image.png", "{0}/{0}_gt.png")
    labels = {"m": {"kind": "sal", "path": "{id}/{id}_gt"}}
    data = load(root, images="{id}/image.png", labels=labels)
    assert sorted(data.train.ids + data.test.ids) == ["a", "b"]


def test_the_labels_alone_may_give_the_splits(root, pairs):
    pairs("ab", masks="m/train/{}.png")
    pairs("c", masks="m/val/{}.png")
    data = load(root, labels={"m": {"kind": "sal", "path": "m/{split}"}})
    assert (data.train.ids, data.test.ids) == (("a", "b"), ("c",))


def test_two_photos_may_not_share_a_label(root, pairs):
    for split in ("train", "val"):
        pairs("a", f"{split}/{{}}.png")
    with pytest.raises(InputError, match="label of both train/a and val/a"):
        load(root, images="{split}/{id}.png")


def test_a_label_with_another_extension_than_its_pattern_is_not_missing(root, pairs):
    pairs("ab")
    with pytest.raises(InputError, match=r"\.png exists, but only \.tif.*End the pattern with"):
        load(root, labels={"m": {"kind": "sal", "path": "m/{id}.tif"}})


def test_a_pattern_without_quotes_gets_its_cure(write):
    with pytest.raises(InputError, match=r"line 2: .*Put a pattern in quotes"):
        read_yaml(write("s.yaml", "data:\n  images: {split}/{id}.png\n"))


@pytest.mark.parametrize(
    "line",
    [
        "{0}",
        "images/{0}.png",
        "images/{0}.png m/{0}.png",
        "/far away/images/{0}.png\t/far away/m/{0}.png  depth/{0}.png 518.8",
        '"images\\{0}.PNG","m\\{0}.png"',
        "{0}.png; {0}.png",
    ],
)
def test_lists_name_ids_or_paths(root, write, pairs, line):
    pairs(["a", "a 2", "x y/b, c", "unlisted"])
    write("lists/fit.lst", "\n".join(map(line.format, ["x y/b, c", "a 2"])))
    write("val.txt", line.format("a"))
    data = load(root, train="lists/fit.lst")
    assert (data.train.ids, data.test.ids) == (("a 2", "x y/b, c"), ("a",))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("images/a.png m/b.png", "pairs a with m/b.png"),
        ("a 2", "has the line `a 2`"),
        ("c", "c.dcm exists"),
        ("old/images/a.png", "no photo that fits images/"),
        ("images/a.png old/m/a.png", "old/m/a.png fits no label's `path`"),
        ("images/a.png mended/a.png", "mended/a.png fits no label's `path`"),
    ],
)
def test_a_wrong_line_is_named(root, write, pairs, line, message):
    pairs("ab")
    pairs("a", "old/images/{}.png", "old/m/{}.png")
    write("images/c.dcm", b"")
    write("train.txt", line)
    write("val.txt", "b")
    with pytest.raises(InputError, match=message):
        load(root)


def test_a_set_with_no_split_is_divided_by_the_hashes_of_its_ids(root, pairs):
    """The expected ids are those with the lowest `printf 0/a | sha256sum`, and so on."""
    pairs("abcdefghij")
    moved = shutil.copytree(root, root.with_name("moved"))
    assert load(root).test.ids == load(moved).test.ids == tuple("fg")
    assert load(root, test_share=0.3, split_seed=1).test.ids == tuple("dgj")
    assert "20% are test" in Folder(Folder.Options(root=root, labels=SAL)).division


def test_a_division_leaves_the_copies_of_test_pictures_out_of_training(root, pairs):
    pairs("abcdefghij")
    shutil.copy(root / "images/f.png", root / "images/a.png")
    data = load(root)
    assert (len(data.train), data.dropped) == (7, {"a": "f"})


@pytest.mark.parametrize(
    ("folders", "lists", "keys", "message"),
    [
        ("", "train.txt", {}, "val.txt: No such file"),
        ("", "train.txt", {"test_share": 0.5}, "test_share=0.5: it does nothing"),
        ("", "val.txt trian.txt", {}, "train.txt: No such file"),
        ("", "", {"val": "vall"}, "train.txt: No such file"),
        ("", "sets/Train_ids.csv", {}, "splits of its own, since it holds sets/Train_ids.csv"),
        ("Training Testing", "", {}, "splits of its own, since it holds images/Testing/a.png"),
        ("train vall", "", {}, "images/val is missing"),
        ("trian val", "", {}, "images/train is missing"),
    ],
)
def test_a_set_with_a_sign_of_splits_is_not_divided(
    root, write, pairs, folders, lists, keys, message
):
    pairs([f"{folder}/a" for folder in folders.split()] or "ab")
    for name in lists.split():
        write(name, "a")
    with pytest.raises(InputError, match=message):
        load(root, **keys)


def test_a_test_share_overrules_a_sign_of_splits(root, pairs):
    pairs(["train_station/a", "valley/a"])
    assert len(load(root, test_share=0.5).test) == 1


@pytest.mark.parametrize(
    ("row", "dtype", "bits"),
    [
        ([0, 0.2, 1], "f2", None),
        ([0, 51, 255], "u1", None),
        ([0, 51, 255], "f4", 8),
        ([0, 819, 4095], "u2", 12),
    ],
)
def test_arrays_as_photos(write, row, dtype, bits):
    for array in ([row], np.dstack([[row]]), np.dstack(3 * [[row]])):
        decoded = decode.photo(write("a.npy", array, dtype), None, bits)
        assert decoded.tolist() == [[3 * [0], 3 * [51], 3 * [255]]]


@pytest.mark.parametrize(
    ("array", "dtype", "bits", "message"),
    [
        ([[0, 200]], float, None, "from 0 to 200, so the value of white is in doubt"),
        ([[0, 1]], int, None, "white is in doubt"),
        ([[0, 300]], int, 8, "white is in doubt"),
        ([[0, 0.5]], float, 8, "data.bits=8 says that white is 255"),
        ([[-1, 1]], float, None, "before any normalisation"),
        ([[np.nan, 1]], float, None, "nan"),
        (np.zeros((3, 8, 8)), float, None, "Save it as H×W×3"),
    ],
)
def test_a_doubtful_array_is_refused(write, array, dtype, bits, message):
    with pytest.raises(InputError, match=message):
        decode.photo(write("a.npy", array, dtype), None, bits)
