import os
from pathlib import Path

import pyarrow as pa
import pytest

import fedtap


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

    def run(*overrides, out=None):
        out = out or tmp_path_factory.mktemp("out")
        return fedtap.run(tiny, ["execution.mode=inline", *overrides], out=out, quiet=True)

    return run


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
