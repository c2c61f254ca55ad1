"""Reading and augmenting a 512×512 training sample: fedtap beside a plain implementation.

Run `python benchmarks/augment.py`. Both sides get the same PASCAL-sized JPEG and PNG files, one
label per image, batches of four and one thread. Times are CPU time; building the cache, which
happens once, is not counted.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fedtap.data.augment import MEAN, STD, training_batch
from fedtap.data.cache import prepare
from fedtap.data.dataset import Split
from fedtap.data.nyud import Nyud
from fedtap.data.scenes import Scenes
from fedtap.data.settings import DataSettings
from fedtap.tasks import TASKS
from fedtap.tasks.base import Task

STORED, SIZE = (375, 500), 512
IMAGES, BATCH, REPEATS = 24, 4, 40
FOLDERS = {"semseg": "segmentation", "edge": "edge", "normals": "normals"}


def write_files(root: Path) -> None:
    """Rendered scenes in the layout of NYUD-v2. The last one is the test split."""
    for folder in ("gt_sets", "images", *FOLDERS.values()):
        (root / folder).mkdir(parents=True)
    (root / "gt_sets/train.txt").write_text("\n".join(map(str, range(IMAGES))))
    (root / "gt_sets/val.txt").write_text(str(IMAGES))
    scenes = Scenes(Scenes.Options(size=STORED))
    for index, name in enumerate(scenes.ids("train")[: IMAGES + 1]):
        sample = scenes.read(name, ["image", *FOLDERS])
        Image.fromarray(sample["image"]).save(root / f"images/{index}.jpg", quality=90)
        encoded = sample["semseg"] + 1, sample["edge"] * 255, (sample["normals"] + 1) * 127.5
        for folder, label in zip(FOLDERS.values(), encoded, strict=True):
            Image.fromarray(label.astype(np.uint8)).save(root / f"{folder}/{index}.png")


def plain_sample(
    root: Path, task: str, index: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The usual data loader, with Pillow and NumPy. It stays in 8 bits for as long as it can."""
    photo = Image.open(root / f"images/{index}.jpg")
    scale = rng.uniform(0.5, 2)
    width, height = int(photo.width * scale), int(photo.height * scale)
    image = np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR))
    with Image.open(root / f"{FOLDERS[task]}/{index}.png") as file:
        label = np.asarray(file.resize((width, height), Image.Resampling.NEAREST))

    for _ in range(11):
        top, left = (rng.integers(max(length - SIZE, 0) + 1) for length in (height, width))
        crop = np.s_[top : top + SIZE, left : left + SIZE]
        if task != "semseg" or max(height, width) <= SIZE:
            break
        counts = np.bincount(label[crop].ravel())[1:]
        if counts.max() < 0.75 * counts.sum():
            break
    image, label = image[crop], label[crop]

    if task == "normals":
        label = label / np.float32(127.5) - 1
    else:
        label = label - 1 if task == "semseg" else label // 255
    if rng.random() < 0.5:
        image, label = image[:, ::-1], label[:, ::-1]
        if task == "normals":
            label[..., 0] *= -1

    planes = plain_jitter(image, rng).transpose(2, 0, 1).astype(np.float32, order="C")
    mean, std = 255 * np.array([MEAN, STD], np.float32)[..., None, None]
    planes -= mean
    planes /= std
    gaps = [((SIZE - length) // 2, (SIZE - length + 1) // 2) for length in label.shape[:2]]
    if task == "normals":
        return np.pad(planes, [(0, 0), *gaps]), np.pad(label, [*gaps, (0, 0)])
    return np.pad(planes, [(0, 0), *gaps]), np.pad(label, gaps, constant_values=255)


def plain_jitter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Look-up tables, and at most one trip through HSV."""
    brighten, contrast, contrast_first, saturate, turn = rng.random(5) < 0.5
    levels = np.arange(256)

    def table(values: np.ndarray) -> list[int]:
        return values.clip(0, 255).astype(int).tolist()

    photo = Image.fromarray(image)
    if brighten:
        photo = photo.point(3 * table(levels + rng.uniform(-32, 32)))
    if contrast and contrast_first:
        photo = photo.point(3 * table(levels * rng.uniform(0.5, 1.5)))
    if saturate or turn:
        hues = table((levels + turn * rng.uniform(-25.6, 25.6)) % 256)
        saturations = table(levels * rng.uniform(0.5, 1.5) ** saturate)
        photo = photo.convert("HSV").point(hues + saturations + table(levels)).convert("RGB")
    if contrast and not contrast_first:
        photo = photo.point(3 * table(levels * rng.uniform(0.5, 1.5)))
    return np.asarray(photo)


def plain_batch(root: Path, task: str, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    samples = [plain_sample(root, task, index, rng) for index in rng.choice(IMAGES, BATCH)]
    images, labels = zip(*samples, strict=True)
    return torch.from_numpy(np.stack(images)), torch.from_numpy(np.stack(labels))


def fedtap_batch(split: Split, task: Task, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    indices = rng.choice(IMAGES, BATCH)
    images, labels = (
        [split.get(field, i) for i in indices] for field in ("image", task.label.kind)
    )
    settings = DataSettings(size=(SIZE, SIZE))
    return training_batch(images, labels, task, settings, rng, torch.device("cpu"))


def milliseconds_per_sample(batch: Callable[[], object]) -> float:
    start = time.process_time()
    batch()
    return 1000 * (time.process_time() - start) / BATCH


def main() -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        root = Path(folder, "data")
        os.environ["FEDTAP_CACHE"] = str(Path(folder, "cache"))
        write_files(root)
        source = Nyud(Nyud.Options(name="nyud", root=root))
        split = prepare(source, list(FOLDERS)).train
        print(f"{'task':<8}{'plain ms':>10}{'fedtap ms':>11}{'ratio':>7}   (medians, per sample)")
        for name in FOLDERS:
            sides = (
                partial(plain_batch, root, name, rng),
                partial(fedtap_batch, split, TASKS[name](source.labels[name]), rng),
            )
            times = [[milliseconds_per_sample(side) for side in sides] for _ in range(REPEATS)]
            plain, ours = np.transpose(times)
            ratio = np.median(plain / ours)
            print(f"{name:<8}{np.median(plain):>10.1f}{np.median(ours):>11.1f}{ratio:>7.1f}")


if __name__ == "__main__":
    main()
