import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import fedtap
from fedtap.garbage import collect_rarely

collect_rarely()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDTAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    if "FEDTAP_TEST_DATA" not in os.environ:
        pytest.skip("FEDTAP_TEST_DATA is not set")
    return Path(os.environ["FEDTAP_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny():
    return Path(__file__).with_name("tiny.yaml")


@pytest.fixture(scope="session")
def run_tiny(tiny, tmp_path_factory):
    """Runs the tiny scenario with `key=value` overrides, inline unless they say otherwise."""

    def run(*overrides, out=None, scenario=tiny):
        out = out or tmp_path_factory.mktemp("out")
        return fedtap.run(scenario, ["execution.mode=inline", *overrides], out=out, quiet=True)

    return run


@pytest.fixture(scope="session")
def class_folders(tmp_path_factory):
    """Eight classes, each a corner of the colour cube under noise: 16 and 2 images of 8×8."""
    root, rng = tmp_path_factory.mktemp("classes"), np.random.default_rng(0)
    for label, colour in enumerate(np.ndindex(2, 2, 2)):
        for split, count in (("train", 16), ("test", 2)):
            (folder := root / split / f"c{label}").mkdir(parents=True)
            for number in range(count):
                pixels = rng.normal(60 + 130 * np.array(colour), 60, (8, 8, 3)).clip(0, 255)
                Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    return root


def with_data(base, root, path):
    path.write_text(f"extends: {Path(__file__).with_name(base)}\ndata.root: {root}")
    return path


@pytest.fixture(scope="session")
def staged(class_folders, tmp_path_factory):
    """The tiny class-incremental scenario, with its data."""
    path = tmp_path_factory.mktemp("scenario") / "staged.yaml"
    return with_data("stages.yaml", class_folders, path)


@pytest.fixture(scope="session")
def classes(class_folders, tmp_path_factory):
    """The tiny classification scenario, with its data."""
    path = tmp_path_factory.mktemp("scenario") / "classifying.yaml"
    return with_data("classes.yaml", class_folders, path)


@pytest.fixture(scope="session")
def make_sites():
    """North has both labels and test images. South has `sal` alone, and west `depth` alone."""

    def make(root):
        rng = np.random.default_rng(0)
        holdings = {
            "north": (["sal", "depth"], {"train": 9, "val": 3}),
            "south": (["sal"], {"train": 5}),
            "west": (["depth"], {"train": 6}),
            "common": (["sal", "depth"], {"val": 2}),
        }
        for site, (labels, splits) in holdings.items():
            for split, count in splits.items():
                for number in range(count):
                    image = rng.integers(256, size=(16, 16, 3), dtype=np.uint8)
                    maps = {"images": image, "sal": 255 * (image[..., 0] > 127).astype(np.uint8)}
                    maps["depth"] = 1000 + 9 * image[..., 1].astype(np.uint16)
                    for folder in ("images", *labels):
                        (place := root / site / split / folder).mkdir(parents=True, exist_ok=True)
                        Image.fromarray(maps[folder]).save(place / f"{number}.png")
        (path := root.parent / "sites.yaml").write_text(
            f"data: {{name: folder, root: '{root}', size: [16, 16], partition: sites}}\n"
            "data.holdout: 0.3\n"
            "data.labels: {sal: {kind: sal}, depth: {kind: depth, unit: mm}}\n"
            "tasks: {sal: active, depth: active}\nrounds: 3\neval.every: 0\n"
            "model: {decoder_width: 4, embedding_width: 8}"
        )
        return path

    return make


@pytest.fixture(scope="session")
def assert_identical():
    """Two runs' results agree to the bit, apart from their ids and timings."""

    def compare(first, second):
        for table in ("metrics", "rounds", "prototypes"):
            frames = (
                getattr(r, table).filter(regex="^(?!seconds|run_id)") for r in (first, second)
            )
            one, other = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
            assert [name for name in one.column_names if one[name] != other[name]] == [], table

    return compare


@pytest.fixture(scope="module")
def private_ray(private_cache):
    """A real Ray with four logical CPUs, which `fedtap.run` and `fedtap.sweep` then use."""
    from fedtap.cluster.start import connect

    with connect("local", num_cpus=4, num_gpus=0):
        yield
