import shutil
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from pydantic import ValidationError

from fedtap.data import cache, decode
from fedtap.data.nyud import Nyud
from fedtap.errors import InputError

GREY = np.array([[0, 100, 255]])
RGB = np.stack(3 * [GREY], axis=-1)


@pytest.fixture(autouse=True)
def three_images(write):
    for shift, sample in enumerate(("c", "a", "été 1")):
        write(f"images/{sample}.png", np.roll(RGB, shift, axis=1))
    write("gt_sets/train.txt", "a\nété 1\n")
    write("gt_sets/val.txt", "c\n")


def load(root, fields=(), **options):
    return cache.prepare(Nyud(Nyud.Options(root=root, **options)), fields)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa\r\nété 1\r\n",
        "\n a \t\n\nété 1  ",
        "a\rété 1\r",
        "été 1\na\n",
        "a.png\n./été 1.PNG",
        unicodedata.normalize("NFD", "a\nété 1"),
    ],
)
def test_untidy_lists_give_the_clean_result(root, write, text):
    clean = load(root).fingerprint
    write("gt_sets/train.txt", text)
    assert load(root).fingerprint == clean


def test_a_list_in_another_encoding_is_refused(root, write):
    write("gt_sets/train.txt", "a\nété 1".encode("utf-16"))
    with pytest.raises(InputError, match=r"train\.txt is not UTF-8"):
        load(root)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("c.PNG", RGB, {}),
        ("c.png", GREY, {}),
        ("c.png", 257 * GREY, {"dtype": np.uint16}),
        ("c.png", np.dstack([RGB, GREY]), {}),
        ("c.png", np.dstack([GREY, GREY]), {}),
        ("c.png", [[2, 0, 1]], {"palette": [100, 100, 100, 255, 255, 255, 0, 0, 0]}),
    ],
)
def test_every_kind_of_picture_gives_the_clean_result(root, write, name, content, options):
    clean = load(root).fingerprint
    (root / "images/c.png").unlink()
    write(f"images/{name}", content, **options)
    assert load(root).fingerprint == clean


def test_a_copy_has_the_same_fingerprint_and_neither_is_written_to(root, monkeypatch):
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    copy = shutil.copytree(root, root.with_name("copy"), copy_function=shutil.copyfile)
    (copy / "images/été 1.png").rename(copy / unicodedata.normalize("NFD", "images/été 1.png"))
    monkeypatch.setenv("HOME", str(root.parent))
    assert load("~/copy").fingerprint == load(root).fingerprint
    assert before == {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}


def test_max_side_shrinks_and_never_enlarges(root, write):
    write("images/a.png", np.zeros((30, 20, 3)))
    assert load(root, max_side=6).train.sizes.tolist() == [[6, 4], [1, 3]]
    assert load(root).train.sizes.tolist() == [[30, 20], [1, 3]]


@pytest.mark.parametrize("options", [{}, {"root": None}, {"root": ""}])
def test_the_root_is_required(options):
    with pytest.raises(ValidationError, match=r"pass data\.root="):
        Nyud.Options(**options)


@pytest.mark.parametrize("detour", ["..", "../..", "images"])
def test_a_root_nearby_gets_the_right_one_named(root, detour):
    with pytest.raises(InputError, match=f"holds no gt_sets. Pass data.root={root} instead"):
        load(root / detour)


def test_a_root_that_does_not_exist(root):
    with pytest.raises(InputError, match=r"elsewhere is no folder.*Expected under data\.root"):
        load(root.parent / "elsewhere")


@pytest.mark.parametrize(
    ("name", "message"),
    [("images/c.png", "images/c is missing"), ("gt_sets/val.txt", "val.txt: No such file")],
)
def test_a_missing_file_is_named_with_the_layout(root, name, message):
    load(root)
    (root / name).unlink()
    with pytest.raises(InputError, match=f"{message}.*gt_sets/{{train,val}}.txt"):
        load(root)


def test_only_the_folders_of_requested_fields_must_exist(root):
    assert len(load(root).train) == 2
    with pytest.raises(InputError, match=f"the folder {root}/depth is missing"):
        load(root, ["depth"])


@pytest.mark.parametrize("length", [0, 20, 2000])
def test_a_truncated_picture_is_named(root, write, length):
    path = write("images/c.png", np.random.default_rng(0).integers(0, 255, (40, 40, 3)))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"images/c\.png: it cannot be read"):
        load(root)


def test_two_files_for_one_id_are_refused(root, write):
    write("images/c.jpg", RGB)
    with pytest.raises(InputError, match=r"both c\.jpg and c\.png"):
        load(root)


def test_an_id_in_both_lists_is_refused_however_it_is_spelt(root, write):
    write("gt_sets/val.txt", "c\na.png")
    with pytest.raises(InputError, match=r"train\.txt and .*val\.txt both have a,"):
        load(root)


def test_a_picture_in_both_splits_is_found_whatever_its_name_and_format(root, write):
    write("images/a.png", GREY)
    with pytest.raises(InputError, match=r"a\.png .* same picture as .*c\.png.*data\.copies=drop"):
        load(root)
    data = load(root, copies="drop")
    assert (data.train.ids, data.test.ids, data.dropped) == (("été 1",), ("c",), {"a": "c"})
    assert data.train.get("image", 0)[..., 0].tolist() == [[100, 255, 0]]
    write("gt_sets/train.txt", "a")
    with pytest.raises(InputError, match=r"Keep each in one split\.$"):
        load(root, copies="drop")


def test_copies_within_a_split_are_kept_and_numbered_alike(root, write):
    write("gt_sets/train.txt", "a\nb\nété 1")
    shutil.copy(root / "images/été 1.png", root / "images/b.png")
    assert load(root).train.pictures.tolist() == [0, 1, 1]


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_16_bit_photo_that_uses_fewer_needs_their_number(root, write, bits):
    clean = load(root).fingerprint
    write("images/c.png", GREY << (bits - 8), "u2")
    with pytest.raises(InputError, match=r"c\.png: it has 16 bits.*data\.bits"):
        load(root)
    assert load(root, bits=bits).fingerprint == clean
    write("images/c.png", [[0, 1 << bits, 9]], "u2")
    with pytest.raises(InputError, match=r"c\.png: .*Raise data\.bits"):
        load(root, bits=bits)


def test_a_marker_for_missing_pixels_does_not_pass_for_white(root, write):
    write("images/c.png", [[0, 4095, 65535]], "u2")
    with pytest.raises(InputError, match=r"data\.bits"):
        load(root)


@pytest.mark.parametrize("bits", [None, 12])
def test_a_hot_pixel_does_not_pass_for_white(root, write, bits):
    write("images/c.png", [[60000, *range(0, 4096, 128)]], "u2")
    with pytest.raises(InputError, match=r"c\.png: .*(Set data\.bits|a faulty or missing pixel)"):
        load(root, bits=bits)


def deep_png(rgb):
    """Pillow cannot write 16-bit colour."""
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", rgb.shape[1], 1, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"\0" + rgb.astype(">u2").tobytes()),
        b"IEND",
    )
    framed = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_16_bit_colour_is_read_only_if_it_uses_all_bits(root, write):
    clean = load(root).fingerprint
    write("images/c.png", deep_png(257 * RGB))
    assert load(root).fingerprint == clean
    write("images/c.png", deep_png(16 * RGB))
    for bits in (None, 12):
        with pytest.raises(InputError, match=r"c\.png: it is in 16-bit colour"):
            load(root, bits=bits)
    assert load(root, bits=16).test.get("image", 0)[0, :, 0].tolist() == [0, 6, 15]


def test_a_drawing_in_the_alpha_channel_is_refused(root, write):
    write("images/c.png", np.dstack([0 * RGB, GREY]))
    with pytest.raises(InputError, match=r"c\.png: .*alpha channel"):
        load(root)


def test_16_bit_colour_in_separate_planes_is_refused(root):
    planes = np.moveaxis(257 * RGB, -1, 0).astype(np.uint16)
    pytest.importorskip("tifffile").imwrite(
        root / "c.tif", planes, photometric="rgb", planarconfig="separate"
    )
    with pytest.raises(InputError, match="separate 16-bit planes"):
        decode.photo(root / "c.tif", None, bits=16)
