import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn.functional import interpolate

from fedtap.data.augment import as_target, evaluation_batch, training_batch
from fedtap.data.colour import Look
from fedtap.data.scenes import Scenes
from fedtap.data.settings import AugmentSettings, DataSettings
from fedtap.tasks import TASKS

CPU = torch.device("cpu")
SCENES = Scenes(Scenes.Options(size=(40, 56)))
SAMPLES = [SCENES.read(sample, ["image", *SCENES.labels]) for sample in SCENES.ids("train")[:8]]
PLAIN = {"scale": (1, 1), "flip": False, "jitter": False}
PAPER = AugmentSettings().model_dump()


def augment(images, targets, task, size, *, seed=0, look=None, device=CPU, **steps):
    settings = DataSettings(size=size, augment=AugmentSettings(**PLAIN | steps))
    task = TASKS[task](SCENES.labels[task])
    return training_batch(
        images, targets, task, settings, np.random.default_rng(seed), device, look
    )


def field(name):
    return [sample[name] for sample in SAMPLES]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def pixels(images):
    """B×H×W×3 values from 0 to 255 again."""
    return 255 * (
        images.permute(0, 2, 3, 1).numpy() * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406)
    )


@pytest.mark.parametrize("task", SCENES.labels)
def test_with_every_step_off_samples_come_back_exactly(task):
    kept = [sample for sample in SAMPLES if sample[task].any()]
    stored_images, stored = [sample["image"] for sample in kept], [sample[task] for sample in kept]
    images, targets = augment(stored_images, stored, task, (40, 56))
    assert images.dtype == torch.float32
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(images, evaluation_batch(stored_images, (40, 56), CPU)[0])
    np.testing.assert_allclose(pixels(images), stored_images, atol=1e-3)
    assert targets.dtype == (torch.float32 if task in ("normals", "depth") else torch.uint8)
    assert torch.equal(targets, as_target(stored, CPU))
    assert np.array_equal(targets, stored)


@pytest.mark.parametrize(("task", "fill"), [("semseg", 255), ("normals", 0), ("depth", 0)])
def test_padding_is_central_and_ignored_whether_flipped_or_not(task, fill):
    images, targets = augment(field("image"), field(task), task, (43, 61), flip=True, jitter=True)
    padding = torch.ones(43, 61, dtype=torch.bool)
    padding[1:41, 2:58] = False
    assert (images[:, :, padding] == 0).all()
    assert (targets[:, padding] == fill).all()
    assert (targets[:, ~padding] != fill).reshape(8 * 40 * 56, -1).any(1).all()


@pytest.mark.parametrize("scale", [0.5, 0.77, 1, 1.3, 2])
@pytest.mark.parametrize("size", [(9, 11), (20, 50), (64, 64)])
def test_each_sample_is_a_crop_of_what_interpolate_gives(scale, size):
    shapes = [(23, 31), (31, 17), (7, 29), (1, 1)]
    stored = [noise(*shape, 3) for shape in shapes]
    depths = [np.arange(1, h * w + 1, dtype=np.float32).reshape(h, w) for h, w in shapes]
    images, targets = augment(stored, depths, "depth", size, scale=(scale, scale))
    for image, depth, result, target in zip(stored, depths, pixels(images), targets, strict=True):
        scaled = [max(int(length * scale), 1) for length in depth.shape]
        kept = tuple(np.minimum(scaled, size))
        planes = torch.tensor(np.dstack([image, depth]), dtype=torch.float64).permute(2, 0, 1)[None]
        smooth = interpolate(planes[:, :3], scaled, mode="bilinear")[0].numpy()
        nearest = interpolate(planes[:, 3:], scaled, mode="nearest-exact")[0, 0].numpy() / scale
        picture = target.numpy() > 0
        result, target = result[picture].T.reshape(3, *kept), target.numpy()[picture].reshape(kept)
        errors = np.abs(sliding_window_view(smooth, result.shape)[0] - result).max((2, 3, 4))
        corner = np.unravel_index(errors.argmin(), errors.shape)
        assert errors[corner] < 0.51
        np.testing.assert_allclose(target, sliding_window_view(nearest, kept)[corner], rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_image_and_label_stay_aligned(seed):
    """The image's red and green hold four times the row and column, as the label's y and z do."""
    shapes = np.random.default_rng(seed).integers(10, 64, (16, 2))
    maps = [np.dstack([np.ones(shape), *4 * np.indices(shape)]) for shape in shapes]
    stored = [np.roll(values, -1, 2).astype(np.uint8) for values in maps]
    labels = [values.astype(np.float16) for values in maps]
    images, targets = augment(
        stored, labels, "normals", (32, 40), seed=seed, flip=True, scale=(0.5, 2)
    )
    picture = (targets[..., 0] != 0).numpy()
    assert np.array_equal(picture, images.any(1))
    offsets = (pixels(images)[..., :2] - targets[..., 1:].numpy())[picture] / 4
    assert np.abs(offsets).max() < 0.501
    assert np.abs(offsets.mean(0)).max() < 0.05


def test_crops_reach_every_position_and_half_are_flipped():
    depth = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    _, targets = augment([noise(3, 4, 3)] * 600, [depth] * 600, "depth", (2, 2), flip=True)
    assert set(targets.amin((1, 2)).tolist()) == {1, 2, 3, 5, 6, 7}
    assert (targets[:, 0, 0] > targets[:, 0, 1]).float().mean() == pytest.approx(0.5, abs=0.06)


def test_each_sample_has_its_own_scale_and_looks_nearer_by_it():
    wall = np.full((20, 20), 6, np.float32)
    _, targets = augment([noise(20, 20, 3)] * 200, [wall] * 200, "depth", (40, 40), scale=(0.5, 2))
    scales = 6 / targets.amax((1, 2))
    assert torch.equal((targets > 0).sum((1, 2)), (20 * scales).long() ** 2)
    assert [scales.min(), scales.mean(), scales.max()] == pytest.approx([0.5, 1.25, 2], abs=0.07)


def test_after_flipping_and_scaling_normals_still_point_down_the_slope_of_depth():
    steps = {"size": (40, 56), "flip": True, "scale": (0.5, 2)}
    _, normals = augment(field("image"), field("normals"), "normals", **steps)
    _, depths = augment(field("image"), field("depth"), "depth", **steps)
    for normal, depth in zip(normals[:, :, 1:, 0], depths, strict=True):
        slope = depth.diff(dim=1)
        steep = (normal.abs() > 0.5) & (slope != 0) & (slope.abs() < 0.3)
        assert (slope[steep] * normal[steep] > 0).float().mean() > 0.8


@pytest.mark.parametrize(("task", "share"), [("semseg", 1 - (10 / 13) ** 11), ("sal", 3 / 13)])
def test_only_segmentation_redraws_a_dominated_crop_and_ten_times(task, share):
    """Of 13 crops, those with 3, 4 or 5 ones in 8 pass; 2 or 6 ones leave a class exactly 75%."""
    label = np.array([[0] * 10 + [1] * 10, [255] * 20], np.uint8)
    _, targets = augment([noise(2, 20, 3)] * 4000, [label] * 4000, task, (2, 8))
    ones = targets[:, 0].sum(1)
    assert ((ones > 2) & (ones < 6)).float().mean() == pytest.approx(share, abs=0.012)


def test_a_wholly_ignored_label_stays_so():
    label = np.full((9, 9), 255, np.uint8)
    assert (augment([noise(9, 9, 3)], [label], "semseg", (4, 4))[1] == 255).all()


def test_a_crop_without_parts_is_ignored():
    _, targets = augment([noise(1, 3, 3)] * 20, [np.uint8([[0, 0, 4]])] * 20, "parts", (1, 2))
    assert {tuple(target[0].tolist()) for target in targets} == {(255, 255), (0, 4)}


def test_a_look_comes_before_the_jitter_and_leaves_labels_alone():
    look = Look(gain=(0, 0, 0), offset=(200, 100, 20))
    flat = [np.full((40, 56, 3), look.offset, np.uint8)] * 8
    images, targets = augment(field("image"), field("sal"), "sal", (48, 48), look=look, **PAPER)
    expected_images, expected_targets = augment(flat, field("sal"), "sal", (48, 48), **PAPER)
    assert torch.equal(images, expected_images)
    assert torch.equal(targets, expected_targets)
    assert len(images[:, :, 24, 24].unique(dim=0)) > 4


def test_samples_come_out_the_same_however_many_are_worked_on_at_once(monkeypatch):
    arguments = field("image"), field("normals"), "normals", (32, 64)
    together = augment(*arguments, **PAPER)
    monkeypatch.setattr("fedtap.data.augment.CPU_PIXELS", 3 * 32 * 64)
    torch.testing.assert_close(augment(*arguments, **PAPER), together)


@pytest.mark.filterwarnings("error")
def test_the_generator_alone_decides_a_batch_of_read_only_samples(tmp_path):
    mapped = []
    for name in ("image", "semseg"):
        np.save(tmp_path / f"{name}.npy", field(name))
        mapped.append(list(np.load(tmp_path / f"{name}.npy", mmap_mode="r")))
    first, again, other = (
        augment(*mapped, "semseg", (32, 32), seed=seed, **PAPER) for seed in (1, 1, 2)
    )
    assert all(map(torch.equal, first, again))
    assert not any(map(torch.equal, first, other))


@pytest.mark.parametrize("task", SCENES.labels)
def test_nothing_is_read_back_from_the_device(task):
    """A meta tensor has no values, so asking for one raises."""
    meta, look = torch.device("meta"), Look.draw(np.random.default_rng(0), 1)
    batch = augment(field("image"), field(task), task, (32, 64), look=look, device=meta, **PAPER)
    assert [tensor.device for tensor in batch] == [meta, meta]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("task", SCENES.labels)
def test_a_gpu_gives_the_same_batch_without_synchronising(task):
    arguments = field("image"), field(task), task, (32, 64)
    images, targets = augment(*arguments, **PAPER)
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_gpu = augment(*arguments, device=torch.device("cuda"), **PAPER)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    # A value halfway between two 8-bit levels may round either way.
    torch.testing.assert_close(on_gpu[0].cpu(), images, atol=0.1, rtol=0)
    torch.testing.assert_close(on_gpu[1].cpu(), targets)


def test_evaluation_pads_the_short_side_and_never_crops():
    image = np.full((2, 7, 3), (255, 0, 51), np.uint8)
    batch, (rows, columns) = evaluation_batch([image, image], (5, 4), CPU)
    assert (rows, columns) == (slice(1, 3), slice(0, 7))
    assert batch.is_contiguous(memory_format=torch.channels_last)
    expected = torch.zeros(2, 3, 5, 7)
    expected[:, :, 1:3] = torch.tensor([2.24891, -2.03571, -0.91556])[:, None, None]
    torch.testing.assert_close(batch, expected, atol=1e-5, rtol=0)
