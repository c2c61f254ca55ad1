"""Against an S3-compatible server on this machine."""

import pandas as pd
import pytest
from moto.server import ThreadedMotoServer
from pyarrow.fs import FileSystem

import fedtap
from fedtap.results.store import Store


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, "testing")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    filesystem, _ = FileSystem.from_uri("s3://study?region=us-east-1&allow_bucket_creation=true")
    filesystem.create_dir("study")
    yield lambda name: f"s3://{name}?region=us-east-1"
    server.stop()


def test_a_sweep_in_actors_checkpoints_to_and_ends_in_a_bucket(
    bucket, tiny, run_tiny, assert_identical
):
    overrides = [f"scenario={tiny}", "seeds=[0]", "space.method.M=[10]", "execution.workers=1"]
    results = fedtap.sweep(
        "M", [*overrides, "execution.checkpoint_every=2"], out=bucket("study/m"), quiet=True
    )
    assert_identical(results, run_tiny())
    filesystem, root = FileSystem.from_uri(bucket("study/m"))
    assert pd.read_parquet(f"{root}/runs", filesystem=filesystem)["status"].tolist() == ["done"]
    assert Store(bucket("study/m")).names("checkpoints") == []


def test_a_missing_bucket_is_refused_before_training(bucket, run_tiny):
    with pytest.raises(fedtap.InputError, match="cannot write to s3://elsewhere/m"):
        run_tiny(out=bucket("elsewhere/m"))
