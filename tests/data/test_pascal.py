import numpy as np
import pytest

from fedtap.data import cache
from fedtap.data.pascal import NORMALS_CLASSES, PascalContext
from fedtap.errors import InputError

PALETTE = [channel for index in range(256) for channel in (255 - index, index, 7)]


def annotation(*objects):
    """A PASCAL-Part file from (class id, {part name: mask}) pairs."""
    things = np.zeros(
        (1, len(objects)), [(name, object) for name in ("class", "class_ind", "mask", "parts")]
    )
    for index, (class_id, masks) in enumerate(objects):
        parts = np.zeros((1, len(masks)), [("part_name", object), ("mask", object)])
        for position, (name, mask) in enumerate(masks.items()):
            parts[0, position] = name, np.array([mask], np.uint8)
        things[0, index] = "thing", class_id, np.ones((1, 4), np.uint8), parts if masks else []
    return {"anno": {"imname": "id", "objects": things}}


@pytest.fixture
def load(write, root):
    """Gives both splits a blank photo and these files, and returns one field as lists."""

    def run(field, size, files):
        for split, sample in (("train", "a"), ("val", "b")):
            write(f"ImageSets/Context/{split}.txt", sample)
            write(f"JPEGImages/{sample}.jpg", np.full((*size, 3), 50 * len(split)))
            for pattern, content in files.items():
                write(pattern.format(sample), content)
        source = PascalContext(PascalContext.Options(root=root))
        return cache.prepare(source, [field]).test.get(field, 0).tolist()

    return run


def label_map(regions):
    return {"pascal-context/trainval/{}.mat": {"LabelMap": np.array(regions, np.uint16)}}


def test_the_voc_mask_is_preferred_once_it_appears(load, write):
    fallback = {"semseg/pascal-context/{}.png": [[1, 2, 3]]}
    assert load("semseg", (1, 3), fallback) == [[1, 2, 3]]
    voc = write("semseg/VOC12/b.png", [[20, 0, 255]], palette=PALETTE)
    assert load("semseg", (1, 3), {}) == [[20, 0, 255]]
    voc.unlink()
    assert load("semseg", (1, 3), {}) == [[1, 2, 3]]


def test_a_class_beyond_the_twenty_is_refused(load):
    with pytest.raises(InputError, match=r"VOC12/a\.png.*value 21"):
        load("semseg", (1, 2), {"semseg/VOC12/{}.png": [[0, 21]]})


def test_parts_of_people_are_painted_in_file_order(load):
    content = annotation(
        (15, {"head": [1, 1, 0, 0], "neck": [0, 1, 1, 0]}),
        (12, {"head": [1, 1, 1, 1], "tail": [1, 1, 1, 1]}),
        (15, {}),
        (15, {"rfoot": [0, 0, 1, 0]}),
    )
    assert load("parts", (1, 4), {"human_parts/{}.mat": content}) == [[1, 2, 6, 0]]


def test_saliency_is_on_above_one_half(load):
    assert load("sal", (1, 4), {"sal_distill/{}.png": [[1, 127, 128, 255]]}) == [[0, 0, 1, 1]]


def test_normals_count_only_on_classes_shared_with_nyud(load):
    assert (len(set(NORMALS_CLASSES)), sum(NORMALS_CLASSES)) == (170, 37_556)
    files = label_map([[427, 2, 3]]) | {
        "normals_distill/{}.png": [[*2 * [[255, 0, 255]], [0, 255, 0]]]
    }
    assert load("normals", (1, 3), files) == [[[1, -1, 1], [0, 0, 0], [-1, 1, -1]]]


def test_training_edges_surround_a_region_and_the_truth_lies_on_one_side(load):
    # The Laplacian marks columns 2 to 4, which thin to the middle. The truth marks 2 and 3.
    stripe = label_map(7 * [[3, 3, 3, 300, 3, 3, 3]])
    assert load("edge", (7, 7), stripe)[3] == [0, 0, 0, 1, 0, 0, 0]
    step = label_map(4 * [[3, 3, 259, 259]])
    assert load("edge-truth", (4, 4), step) == 4 * [[0, 1, 0, 0]]
    corner = label_map([[5, 5, 5], [5, 5, 5], [5, 5, 9]])
    assert load("edge-truth", (3, 3), corner) == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]


def test_an_even_ramp_has_no_laplacian_except_at_the_reflected_border(load):
    assert load("edge", (3, 5), label_map(3 * [[1, 2, 3, 4, 5]])) == 3 * [[1, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("content", "message"), [({"other": 1}, "no variable LabelMap"), (b"<html>", "cannot be read")]
)
def test_a_wrong_matlab_file_is_refused_by_name(load, content, message):
    with pytest.raises(InputError, match=rf"trainval/a\.mat: .*{message}"):
        load("edge", (2, 2), {"pascal-context/trainval/{}.mat": content})


@pytest.fixture
def real(real_data, write, root):
    def load(field, original, folder, tested):
        samples = real_data / "pascal-samples"
        ids = sorted(path.stem for path in (samples / original).iterdir())
        write("ImageSets/Context/train.txt", "\n".join(set(ids) - {ids[tested]}))
        write("ImageSets/Context/val.txt", ids[tested])
        (root / "JPEGImages").symlink_to(samples / "JPEGImages")
        (root / folder).parent.mkdir(exist_ok=True)
        (root / folder).symlink_to(samples / original)
        return cache.prepare(PascalContext(PascalContext.Options(root=root)), [field])

    return load


def test_real_parts(real):
    data = real("parts", "Annotations_Part", "human_parts", tested=0)
    assert (data.test.ids[0], data.train.ids[0]) == ("2008_000652", "2008_000726")
    assert data.train.dominant("parts").tolist() == [2, *7 * [-1]]
    crawling_baby = data.test.get("parts", 0)
    assert np.bincount(crawling_baby.ravel()).tolist() == [45008, 6398, 3980, 3526, 4173, 4195, 880]
    assert (crawling_baby[40, 140], crawling_baby[160, 60]) == (1, 5)


def test_real_palette_masks(real):
    data = real("semseg", "SegmentationClass", "semseg/VOC12", tested=-1)
    dog, bicycle, sheep, person, bottle = 12, 2, 17, 15, 5
    assert data.train.dominant("semseg").tolist() == [dog, bicycle, sheep]
    assert np.unique(data.test.get("semseg", 0)).tolist() == [0, bottle, person, 255]
