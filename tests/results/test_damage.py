"""A damaged file is noticed, kept, and costs only its own run."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import fedtap
from fedtap.commands.display import Display
from fedtap.commands.run import run
from fedtap.config.layers import load_scenario
from fedtap.errors import DamagedFile, RunError
from fedtap.federation import tensor_file
from fedtap.federation.checkpoint import Checkpoints
from fedtap.results.schema import SCHEMAS
from fedtap.results.store import Store
from fedtap.results.tables import read_tables, write_run

BRIEF = "execution.mode=inline", "method.name=fedavg"


def flip(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def spoil(path):
    path.write_bytes(content := flip(path.read_bytes(), 4 * path.stat().st_size))
    return content


@pytest.fixture(scope="module")
def two_runs(run_tiny, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return out, [run_tiny(*BRIEF, f"seed={seed}", out=out) for seed in (0, 1)]


@pytest.fixture
def out(two_runs, tmp_path):
    return shutil.copytree(two_runs[0], tmp_path / "out")


@pytest.fixture
def command(tiny, capsys):
    """Runs seed 0, and gives its results and its notes."""

    def call(out, *overrides):
        results = run(load_scenario(tiny, [*BRIEF, *overrides]), out, None, Display())
        return results, capsys.readouterr().err

    return call


def test_a_flipped_bit_in_any_byte_of_a_table_is_noticed(tmp_path):
    write_run(store := Store(tmp_path), {"run_id": "a", "score": 22.87}, {})
    content = (file := tmp_path / "runs/a.parquet").read_bytes()
    mark = content.index(b"fedtap-crc32")
    # Every bit near the checksum and the ends, and a sample elsewhere.
    near = [*range(32), *range(8 * mark - 100, 8 * mark + 180), *range(-64, 0)]
    for bit in [*near, *range(0, 8 * len(content), 199)]:
        file.write_bytes(flip(content, bit))
        with pytest.raises(DamagedFile, match=r"runs/a\.parquet"):
            read_tables(store, "a")


def test_any_flipped_bit_of_a_tensor_file_is_noticed(tmp_path):
    tensor_file.write(store := Store(tmp_path), "t", {"x": torch.ones(2)}, {"about": "this"})
    assert load_file(tmp_path / "t")["x"].tolist() == [1, 1]
    assert not tensor_file.is_damaged(store, "t")
    content = (tmp_path / "t").read_bytes()
    for bit in range(8 * len(content)):
        (tmp_path / "t").write_bytes(flip(content, bit))
        assert tensor_file.is_damaged(store, "t"), bit


@pytest.mark.parametrize(
    ("table", "damage"),
    [
        ("runs", lambda content: content[:100]),
        ("metrics", lambda content: content[:4] + bytes(512) + content[516:]),
        ("rounds", lambda content: flip(content, 800)),
        ("prototypes", lambda content: b""),
    ],
)
def test_a_damaged_table_costs_its_run_until_the_same_command_makes_it_again(
    table, damage, out, two_runs, command, assert_identical
):
    first, second = (results.runs["run_id"].item() for results in two_runs[1])
    file = out / table / f"{first}.parquet"
    file.write_bytes(damaged := damage(file.read_bytes()))
    with pytest.warns(UserWarning, match=f"Run {first} is passed over, because {file} is damaged"):
        rest = fedtap.load_results(out)
    assert rest.damaged == {first: str(file)} and repr(rest) == "Results(1 done, 1 damaged)"
    assert set(rest.runs["run_id"]) == set(rest.metrics["run_id"]) == {second}

    again, notes = command(out)
    assert_identical(again, two_runs[1][0])
    (kept,) = out.glob(f"damaged/{first}-*/{table}/*")
    assert kept.read_bytes() == damaged and str(file) in notes and str(kept.parents[1]) in notes
    assert all(len(pd.read_parquet(out / name).columns) for name in SCHEMAS)
    assert not fedtap.load_results(out).damaged


def test_a_missing_table_and_a_copied_row_are_passed_over_and_damaged_notes_cost_nothing(out):
    first, second = sorted(out.glob("runs/[0-9a-f]*"))
    (out / "rounds" / first.name).unlink()
    shutil.copy(second, out / "runs/copy.parquet")
    for file in [*out.glob("*/schema.parquet"), *out.glob("requests/*")]:
        spoil(file)
    with pytest.warns(UserWarning):
        results = fedtap.load_results(out)
    assert results.damaged.keys() == {first.stem, "copy"}
    assert results.runs["run_id"].tolist() == [second.stem]


def test_a_run_that_lost_its_row_is_named_and_made_again(out, two_runs, command):
    run_id = two_runs[1][0].runs["run_id"].item()
    (file := out / f"runs/{run_id}.parquet").unlink()
    with pytest.warns(UserWarning, match=f"Run {run_id} is passed over"):
        assert fedtap.load_results(out).damaged == {run_id: str(file)}
    assert f"run {run_id} is made again" in command(out)[1]
    assert not fedtap.load_results(out).damaged


def test_a_deleted_model_is_named_and_costs_no_training(out, two_runs, command):
    name = f"models/{two_runs[1][0].runs['run_id'].item()}/client-1.safetensors"
    (out / name).unlink()
    notes = command(out)[1]
    assert "already done" in notes and f"It lacks {name}" in notes


def test_a_broken_file_without_a_checksum_costs_only_its_run(out):
    shutil.copytree(Path(__file__).with_name("format-1"), out, dirs_exist_ok=True)
    content = (file := out / "metrics/29d3f8f62271d261.parquet").read_bytes()
    file.write_bytes(content[:4] + bytes(512) + content[516:])
    with pytest.warns(UserWarning, match=str(file)):
        assert len(fedtap.load_results(out).runs) == 2


def test_a_damaged_model_is_refused_kept_and_made_again(out, two_runs, command):
    file = out / f"models/{two_runs[1][0].runs['run_id'].item()}/client-1.safetensors"
    weights, damaged = {name: t.clone() for name, t in load_file(file).items()}, spoil(file)
    with pytest.raises(fedtap.InputError, match=f"{file} is damaged"):
        fedtap.load_model(file)
    assert f"{file} is damaged" in command(out)[1]
    torch.testing.assert_close(fedtap.load_model(file).network.state_dict(), weights)
    assert [kept.read_bytes() for kept in out.glob("damaged/*/models/*/*")] == [damaged]


def test_a_model_without_a_checksum_opens(out):
    store, name = Store(out), str(next(out.glob("models/*/*")).relative_to(out))
    weights, metadata = tensor_file.read(store, name)
    del metadata["checksum"]
    save_file(weights, out / "old.safetensors", metadata)
    model = fedtap.load_model(out / "old.safetensors")
    torch.testing.assert_close(model.network.state_dict(), weights)


@pytest.fixture
def checkpoint(command, tmp_path, monkeypatch):
    """The folder of a checkpoint after round 2, at which its run failed."""
    save = Checkpoints.save

    def save_and_fail(self, rounds):
        save(self, rounds)
        raise RunError("enough")

    with monkeypatch.context() as patch, pytest.raises(RunError, match="enough"):
        patch.setattr(Checkpoints, "save", save_and_fail)
        command(tmp_path, "execution.checkpoint_every=2")
    return next(tmp_path.glob("checkpoints/*/*"))


@pytest.mark.parametrize("name", ["server", "clients-0"])
def test_a_damaged_checkpoint_is_kept_and_named_and_its_run_starts_afresh(
    name, checkpoint, command, tmp_path, two_runs, assert_identical
):
    damaged = spoil(checkpoint / f"{name}.safetensors")
    results, notes = command(tmp_path)
    assert_identical(results, two_runs[1][0])
    (kept,) = tmp_path.glob(f"damaged/*/checkpoints/*/*/{name}.safetensors")
    assert kept.read_bytes() == damaged and str(kept.parents[3]) in notes
    assert f"Run {results.runs['run_id'].item()} had a damaged file in checkpoints/" in notes
    assert not list((tmp_path / "checkpoints").iterdir())


def test_a_users_files_among_the_checkpoints_stay(checkpoint, command, tmp_path):
    copy = shutil.copytree(checkpoint, checkpoint.with_name(f"{checkpoint.name} copy"))
    mine = {checkpoint / "notes.txt", checkpoint.parent / "0.txt", *copy.iterdir()}
    for file in [*mine, checkpoint / ".clients-0.safetensors.0123abcd"]:
        file.touch()
    assert "Resuming after round 2" in command(tmp_path, "execution.checkpoint_every=1")[1]
    assert {file for file in (tmp_path / "checkpoints").rglob("*") if file.is_file()} == mine
