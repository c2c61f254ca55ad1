import errno
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import fedtap
from fedtap.results.schema import SCHEMAS
from fedtap.results.store import Store
from fedtap.results.tables import create_tables, write_run


def test_loading_results_imports_neither_torch_nor_ray(run_tiny, tmp_path):
    run_tiny(out=tmp_path)
    code = (
        f"import sys, fedtap; print(len(fedtap.load_results({str(tmp_path)!r}).runs), "
        "'torch' in sys.modules, 'ray' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False False\n"


def test_every_file_has_its_tables_schema_whatever_the_method_or_outcome(run_tiny, tmp_path):
    run_tiny("method.name=local", out=tmp_path)
    run_tiny(out=tmp_path)
    with pytest.raises(fedtap.RunError):
        run_tiny("train.lr=1e30", out=tmp_path)
    for table, schema in SCHEMAS.items():
        files = list((tmp_path / table).iterdir())
        assert len(files) == 4 and all(pq.read_schema(file).equals(schema) for file in files)
    assert sorted(pd.read_parquet(tmp_path / "runs")["status"]) == ["done", "done", "failed"]


def test_a_run_whose_last_file_is_not_yet_written_is_not_loaded(tmp_path):
    create_tables(store := Store(tmp_path))
    write_run(store, {"run_id": "a"}, {"metrics": [{"value": 1.0}]})
    (tmp_path / "runs/a.parquet").rename(tmp_path / "runs/.a.parquet.draft")
    assert fedtap.load_results(tmp_path).metrics.empty and pd.read_parquet(tmp_path / "runs").empty


def test_a_full_disk_corrupts_nothing_and_the_run_resumes(
    run_tiny, tmp_path, monkeypatch, assert_identical
):
    writes = iter(range(11))  # the tables, a checkpoint of four files, and part of the next

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    reference = run_tiny()
    with monkeypatch.context() as patch, pytest.raises(fedtap.RunError, match="No space left"):
        patch.setattr("os.fsync", fsync)
        run_tiny("execution.checkpoint_every=1", out=tmp_path)
    assert len(list(tmp_path.glob("checkpoints/*/*/server.safetensors"))) == 1
    assert fedtap.load_results(tmp_path).runs.empty and not list(
        tmp_path.glob("checkpoints/*/*/.*")
    )
    assert_identical(run_tiny(out=tmp_path), reference)


def test_an_unwritable_output_is_refused_before_training(run_tiny, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(fedtap.InputError, match=r"cannot write to .*file.*--out"):
        run_tiny(out=tmp_path / "file")
    assert (tmp_path / "file").read_text() == "mine"


def test_a_folder_with_other_files_in_runs_is_not_written_to(run_tiny, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/events.out").write_text("mine")
    with pytest.raises(fedtap.InputError, match=r"runs already holds events.out.*--out"):
        run_tiny(out=tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["runs", "events.out"]


def test_missing_damaged_and_newer_results_are_named(tmp_path):
    with pytest.raises(fedtap.InputError, match="has no results"):
        fedtap.load_results(tmp_path)
    create_tables(store := Store(tmp_path))
    write_run(store, {"run_id": "a"}, {})
    (tmp_path / "metrics/a.parquet").write_bytes(b"half a file")
    with pytest.raises(fedtap.InputError, match=r"metrics/a\.parquet"):
        fedtap.load_results(tmp_path)
    newer = SCHEMAS["runs"].with_metadata({"format_version": "99"}).empty_table()
    pq.write_table(newer, tmp_path / "runs/schema.parquet")
    with pytest.raises(fedtap.InputError, match=r"format 99\. Upgrade fedtap"):
        fedtap.load_results(tmp_path)


def test_results_of_format_1_open_whole():
    results = fedtap.load_results(Path(__file__).with_name("format-1"))
    assert [len(table) for table in vars(results).values()] == [1, 20, 3, 6]
    assert all(list(getattr(results, name)) == schema.names for name, schema in SCHEMAS.items())
    assert results.runs["score"].item() == 22.64980460269214
