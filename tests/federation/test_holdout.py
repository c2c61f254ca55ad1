import shutil

import numpy as np
import pytest
from PIL import Image

from fedtap import InputError
from fedtap.config.layers import load_scenario
from fedtap.federation.planner import Planner


def masked_folder(root, pictures, foreground):
    """Training image i shows `pictures[i]`, and has an object if `foreground(i)`."""
    samples = [("train", i, p, foreground(i)) for i, p in enumerate(pictures)]
    for split, name, picture, has_object in [*samples, ("val", 99, 99, True)]:
        pixels = np.random.default_rng(picture).integers(256, size=(16, 16, 3), dtype=np.uint8)
        for folder, array in (("images", pixels), ("sal", np.eye(16, dtype=np.uint8) * has_object)):
            (root / split / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(root / split / folder / f"{name:02}.png")
    data = {"name": "folder", "root": str(root), "labels": {"sal": {"kind": "sal"}}}
    return {"data": data, "tasks": {"sal": "active"}}


def test_copies_are_held_out_together(tiny, tmp_path):
    settings = masked_folder(tmp_path, [*range(10)] * 2, lambda i: True)
    setup = Planner().problem(load_scenario(tiny, settings | {"data.holdout": 0.3}))
    _, held = setup.scored_images(setup.members[0], "holdout", whole=True)
    assert len(held) == 6 and len(set(held % 10)) == 3


def test_a_hold_out_without_foreground_is_refused(tiny, tmp_path):
    settings = masked_folder(tmp_path, range(10), lambda i: i == 0)
    with pytest.raises(InputError, match=r"tasks.sal: the holdout images .* Raise data.holdout"):
        Planner().plan(load_scenario(tiny, settings))


def test_a_repeated_picture_is_used_once_in_stages(staged, class_folders, tmp_path):
    root = shutil.copytree(class_folders, tmp_path / "data")
    for picture in list(root.glob("train/*/*.png")):
        shutil.copy(picture, picture.with_stem(f"{picture.stem} again"))
    setup = Planner().problem(load_scenario(staged, [f"data.root={root}"]))
    used = np.concatenate([some for own in setup.division.lessons for part in own for some in part])
    assert len(used) == len(set(setup.dataset.train.pictures[used])) == 7 * 16
