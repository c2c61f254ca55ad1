"""Class folders, CIFAR-100's binary release, the crops, and the division among clients."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from fedtap.data import SOURCES, cache
from fedtap.data.augment import MEAN, STD
from fedtap.data.classes import CropSettings, class_of
from fedtap.data.crops import central_box, central_crops, random_box, random_crops
from fedtap.data.curriculum import Curriculum, Division, StageSettings
from fedtap.errors import InputError

CPU = torch.device("cpu")


def load(name, root, **options):
    source = SOURCES[name]
    return cache.prepare(source(source.Options.parse({"name": name, "root": root, **options})), [])


@pytest.fixture
def folders(class_folders, tmp_path):
    return shutil.copytree(class_folders, tmp_path / "data")


@pytest.fixture
def cifar(tmp_path):
    """Record n has the fine class 99 − n, and planes whose bytes count up from n."""
    for split, count in (("train", 3), ("test", 2)):
        cycle = 251 if split == "test" else 241
        records = [[7, 99 - n, *((n + np.arange(3072)) % cycle)] for n in range(count)]
        np.array(records, np.uint8).tofile(tmp_path / f"{split}.bin")
    (tmp_path / "fine_label_names.txt").write_text("".join(f"n{n}\r\n" for n in range(100)) + "\n")
    return tmp_path


def test_stray_files_and_other_split_names_change_nothing(folders, class_folders):
    for stray in ("train/.DS_Store", "train/c0/._0.png", "train/c1/Thumbs.db", "test/README.txt"):
        (folders / stray).write_text("x")
    for stray in ("train/.ipynb_checkpoints", "train/__MACOSX"):
        (folders / stray).mkdir()
    (folders / "test").rename(folders / "val")
    dataset = load("class-folders", folders, test="val")
    assert dataset.fingerprint == load("class-folders", class_folders).fingerprint
    assert (len(dataset.train), len(dataset.test)) == (128, 16)
    assert dataset.train.ids[16] == "train/c1/0.png"
    assert np.array_equal(dataset.train.get("image", 16), Image.open(folders / "train/c1/0.png"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: shutil.rmtree(root / "test"), "test is missing"),
        (lambda root: shutil.rmtree(root / "train"), "holds no train. .* train/<class>/"),
        (lambda root: shutil.rmtree(root / "train/c3"), "test/c3 is a class that .*train lacks"),
        (
            lambda root: shutil.copy(root / "train/c1/9.png", root / "test/c2/other.png"),
            "c1/9.png .* is the same picture as .*c2/other.png",
        ),
        (lambda root: (root / "train/new").mkdir(), "train/new holds no picture"),
        (lambda root: (root / "train/a.png").touch(), "train/a.png is in no class's folder"),
        (lambda root: (root / "train/c2/5.png").write_text("x"), "c2/5.png: it cannot be read"),
    ],
)
def test_a_damaged_tree_is_refused_by_name(folders, damage, message):
    damage(folders)
    with pytest.raises(InputError, match=message):
        load("class-folders", folders)


def test_the_real_subset_has_a_hundred_classes(real_data):
    source = SOURCES["class-folders"]
    ids = source(source.Options(root=real_data / "cifar100-small")).ids("train")
    assert (len(ids), len(set(map(class_of, ids))), class_of(ids[0])) == (6000, 100, "apple")


def test_a_cifar_record_is_two_labels_and_three_planes_of_rows(cifar):
    dataset = load("cifar100", cifar)
    assert dataset.train.ids == ("train/n99/0", "train/n98/1", "train/n97/2")
    assert dataset.test.get("image", 1)[2, 5].tolist() == [70, 1094 % 251, 2118 % 251]
    (cifar / "fine_label_names.txt").unlink()
    assert load("cifar100", cifar).test.ids == ("test/99/0", "test/98/1")


def test_a_cifar_record_in_both_files_can_be_left_out_of_training(cifar):
    with (cifar / "test.bin").open("ab") as file:
        file.write((cifar / "train.bin").read_bytes()[3074 : 2 * 3074])
    with pytest.raises(InputError, match=r"train/n98/1.*test/n98/2.*data\.copies=drop"):
        load("cifar100", cifar)
    assert load("cifar100", cifar, copies="drop").train.ids == ("train/n99/0", "train/n97/2")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("train.bin", bytes(2 * 3074 - 1), "train.bin: its 6,147 bytes .* cut short"),
        ("train.bin", b"", "train.bin: its 0 bytes"),
        ("test.bin", bytes([100]) * 3074, "test.bin: it holds the class 100"),
        ("test.bin", None, "test.bin is missing"),
        ("fine_label_names.txt", b"apple", "names.txt: it does not list 100"),
    ],
    ids=["short", "empty", "label", "missing", "names"],
)
def test_a_damaged_cifar_file_is_refused_by_name(cifar, file, content, message):
    (cifar / file).unlink() if content is None else (cifar / file).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load("cifar100", cifar)


def test_the_central_crop_keeps_the_proportions():
    assert central_box((10, 30), (4, 8)) == (5, 0, 25, 10)
    image = np.zeros((8, 40, 3), np.uint8)
    image[:, 12:28] = 255
    white = (1 - torch.tensor(MEAN)) / torch.tensor(STD)
    assert torch.allclose(central_crops([image], (16, 16), CPU)[0].movedim(0, -1), white)


def test_random_boxes_cover_their_range_of_areas_and_aspects():
    rng = np.random.default_rng(0)
    boxes = np.array([random_box((40, 40), (0.05, 0.5), rng) for _ in range(500)])
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    assert boxes.min() >= 0 and boxes.max() <= 40
    assert np.quantile(width * height / 1600, [0, 0.5, 1]) == pytest.approx([0.05, 0.275, 0.5], 0.1)
    assert np.quantile(width / height, [0, 1]) == pytest.approx([3 / 4, 4 / 3], 0.01)


def test_about_half_of_the_crops_are_flipped():
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(4, 4, 3), dtype=np.uint8)
    plain = central_crops([image], (4, 4), CPU)[0]
    crops = random_crops([image] * 100, (4, 4), CropSettings(area=(1, 1)), rng, CPU)
    flipped = sum(torch.equal(crop, plain.flip(-1)) for crop in crops)
    assert 35 < flipped < 65 and flipped + sum(torch.equal(crop, plain) for crop in crops) == 100


def divide(clients=5, seed=0, images=100, holdout=0.1, pictures=None, **settings):
    train, test = (
        [f"{split}/{c:02}/{n}" for c in range(100) for n in range(count)]
        for split, count in (("train", images), ("test", 25))
    )
    curriculum = Curriculum(StageSettings(**settings), [range(1, 26)] * clients, 25, seed)
    return curriculum, Division(curriculum, train, test, holdout, 1, pictures)


def test_the_papers_partition():
    curriculum, division = divide()
    assert (curriculum.masks.sum(axis=2) == 8).all() and curriculum.masks.sum(axis=1).max() == 1
    holders = curriculum.masks.any(axis=1).sum(axis=0)
    assert np.bincount(holders).tolist() == [0, 75, 0, 0, 0, 25]
    assert len({tuple(own.argmax(axis=0)[holders == 5]) for own in curriculum.masks}) == 5

    parts = [part for own in division.lessons for lesson in own for part in lesson]
    assert sorted(np.concatenate(parts)) == list(range(10_000))
    for masks, lessons in zip(curriculum.masks, division.lessons, strict=True):
        for mask, lesson in zip(masks, lessons, strict=True):
            assert mask[np.concatenate(lesson) // 100].all()
            assert abs(len(lesson.test) - 0.3 * (len(lesson.test) + len(lesson.train))) <= 0.5
    assert (division.surrogate // 25 == np.arange(100)[:, None]).all()
    assert len(set(division.surrogate.ravel())) == 2000

    own = np.concatenate([part for lesson in division.lessons[0] for part in lesson])
    shares = np.bincount(own // 100, minlength=100)[holders == 5] / 100
    assert 0.1 < shares.std() < 0.23  # a Beta(1, 4) has 0.163


def test_a_picture_with_copies_is_used_once():
    _, division = divide(pictures=np.arange(10_000) // 2)
    parts = [part for own in division.lessons for lesson in own for part in lesson]
    assert sorted(np.concatenate(parts)) == list(range(0, 10_000, 2))


def test_the_seed_changes_the_classes_but_not_the_hold_out():
    (first, one), (second, other) = divide(seed=0), divide(seed=1)
    held = [{i for own in d.lessons for part in own for i in part.holdout} for d in (one, other)]
    assert held[0] == held[1] and len(held[0]) == 1000
    assert (first.masks != second.masks).any()


def test_a_subset_of_the_classes_is_labelled_by_its_own_names():
    _, division = divide(clients=2, private_classes=10, public_classes=0)
    used = np.concatenate([lesson.train for own in division.lessons for lesson in own])
    assert len(division.names) == 20
    assert [int(division.names[label]) for label in division.labels[used]] == list(used // 100)


def test_old_classes_are_those_of_any_client_in_earlier_stages():
    stages = StageSettings(count=3, private_classes=6, public_classes=0)
    curriculum, late = (Curriculum(stages, [range(1, 7), range(r, 7)], 6, 0) for r in (1, 4))
    assert [curriculum.old(round).sum() for round in range(1, 7)] == [0, 0, 4, 4, 8, 8]
    assert [late.old(round).sum() for round in range(1, 7)] == [0, 0, 2, 2, 6, 6]
    assert (curriculum.current(3) == curriculum.old(5) & ~curriculum.old(3)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clients": 6}, "stages.private_classes=15: .* need 115 classes, but the data has 100"),
        ({"surrogate": 26}, "stages.surrogate=26: the test split has only 25 images of 00"),
        ({"test_share": 0.0001}, "stages.test_share=0.0001: .* too few for client 0 in stage 1"),
        ({"holdout": 0.0001}, "data.holdout: it has no image for client 0"),
    ],
)
def test_a_division_that_cannot_be_made_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        divide(**settings)
