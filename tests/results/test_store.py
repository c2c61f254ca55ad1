import errno
import shutil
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

FORMAT_1 = Path(__file__).with_name("format-1")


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
    with pytest.warns(UserWarning, match="Run a is passed over"):
        assert fedtap.load_results(tmp_path).metrics.empty
    assert pd.read_parquet(tmp_path / "runs").empty


def test_a_full_disk_corrupts_nothing_and_the_run_resumes(
    run_tiny, tmp_path, monkeypatch, assert_identical
):
    writes = iter(range(12))  # the tables, the request, one checkpoint and part of the next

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


def test_missing_and_newer_results_are_named(tmp_path, monkeypatch):
    with pytest.raises(fedtap.InputError, match="has no results"):
        fedtap.load_results(tmp_path)
    with monkeypatch.context() as newer:
        newer.setitem(SCHEMAS, "runs", SCHEMAS["runs"].with_metadata({"format_version": "99"}))
        create_tables(store := Store(tmp_path))
        write_run(store, {"run_id": "a"}, {})
    for use in (lambda: fedtap.load_results(tmp_path), lambda: create_tables(store)):
        with pytest.raises(fedtap.InputError, match=r"format 99\. Upgrade fedtap"):
            use()


def test_results_of_format_1_open_whole():
    results = fedtap.load_results(FORMAT_1)
    assert [len(getattr(results, name)) for name in SCHEMAS] == [1, 20, 3, 6]
    for name, schema in SCHEMAS.items():
        assert list(getattr(results, name)) == schema.names + ["requested", "ingredients"] * (
            name == "runs"
        )
    assert results.runs["score"].item() == 22.64980460269214
    assert results.runs["requested"].equals(results.runs["finished"])


def test_a_folder_of_both_formats_opens_in_pandas_too(run_tiny, tmp_path):
    run_tiny(out=shutil.copytree(FORMAT_1, tmp_path / "out"))
    results = fedtap.load_results(tmp_path / "out")
    assert sorted(results.runs["format_version"]) == [1, 2]
    for name in SCHEMAS:
        assert len(pd.read_parquet(tmp_path / "out" / name)) == len(getattr(results, name))


def test_asking_for_a_finished_run_is_recorded_without_touching_its_files(run_tiny, tmp_path):
    first, second = (run_tiny(f"seed={seed}", out=tmp_path).runs["run_id"][0] for seed in (0, 1))
    written = {file: file.stat().st_mtime_ns for file in tmp_path.glob(f"*/{first}.parquet")}
    run_tiny("seed=0", out=tmp_path)
    runs = fedtap.load_results(tmp_path).runs
    assert runs.sort_values("finished")["run_id"].tolist() == [first, second]
    assert runs.sort_values("requested")["run_id"].tolist() == [second, first]
    assert len(written) == 4 and all(f.stat().st_mtime_ns == t for f, t in written.items())
    assert len(list((tmp_path / "requests").iterdir())) == 2


def test_several_folders_load_as_one_and_unknown_run_ids_are_refused(tmp_path):
    folders = {"a": {"x": "done", "y": "done"}, "b": {"y": "failed", "z": "done"}}
    for folder, statuses in folders.items():
        create_tables(store := Store(tmp_path / folder))
        for run_id, status in statuses.items():
            write_run(store, {"run_id": run_id, "status": status}, {"metrics": [{"value": 1.0}]})
    a, b = tmp_path / "a", tmp_path / "b"
    both = fedtap.load_results([a, b])
    assert sorted(both.metrics["run_id"]) == ["x", "y", "z"] and repr(both) == "Results(3 done)"
    assert fedtap.load_results(a, "x").runs["run_id"].tolist() == ["x"]
    for wrong in (b, str(b), ["x", "z"]):
        with pytest.raises(fedtap.InputError, match=r"there is no run .*load_results\(\[A, B\]\)"):
            fedtap.load_results(a, wrong)
