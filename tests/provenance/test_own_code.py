"""An id covers the part of fedtap that its run computes with, and no more."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fedtap
from fedtap.config.layers import load_scenario
from fedtap.data import SOURCES
from fedtap.errors import InputError
from fedtap.federation.plan import CORE, code
from fedtap.methods import METHODS
from fedtap.provenance import code as own
from fedtap.provenance.settings import Earlier
from fedtap.tasks import TASKS


@pytest.fixture
def upgrade(monkeypatch, tmp_path):
    """Adds a line to a module, as if before this process began, or else `live`."""

    def upgrade(module, line="CHANGED = 1", live=False):
        file, _, source = own._AT_IMPORT[module]
        (copy := tmp_path / file.name).write_bytes(edited := source + line.encode())
        monkeypatch.setitem(own._AT_IMPORT, module, (copy, 0, source if live else edited))

    return upgrade


@pytest.mark.parametrize(
    ("module", "counts"),
    [
        (METHODS["local"].__module__, True),
        (TASKS["sal"].__module__, True),
        (CORE, True),
        ("fedtap.data.scenes.render", True),
        ("fedtap.models.timm_encoder", True),
        ("fedtap.seeding", True),
        (METHODS["lander"].__module__, False),
        (METHODS["fedavg"].__module__, False),
        ("fedtap.problems.dense", True),
        ("fedtap.problems.class_incremental", False),
        (TASKS["edge"].__module__, False),
        (SOURCES["nyud"].__module__, False),
        ("fedtap.methods", False),
        ("fedtap.results.store", False),
        ("fedtap.cluster.server", False),
        ("fedtap.provenance.code", False),
    ],
)
def test_what_restarts_a_local_run(module, counts, tiny, upgrade):
    scenario = load_scenario(tiny, ["method.name=local"])
    before = code(scenario, {})
    upgrade(module, "# a comment\n")
    assert code(scenario, {}) == before
    upgrade(module)
    assert (code(scenario, {}) != before) == counts


@pytest.mark.parametrize(
    "text",
    [
        "from fedtap.methods import METHODS\nclass Mine(METHODS['fedavg']): pass",
        "from fedtap.methods.base import Method\nclass Mine(Method):\n"
        f"    def later(self): import {METHODS['fedavg'].__module__}",
    ],
)
def test_a_plugin_depends_on_what_it_takes_from_fedtap(text, tiny, upgrade, write):
    scenario = load_scenario(tiny, [f"method.name={write('mine.py', text)}"])
    before = code(scenario, {})
    upgrade(METHODS["fedavg"].__module__)
    assert code(scenario, {}) != before


def test_an_edit_under_a_live_process_is_refused_only_if_it_matters(tiny, upgrade):
    scenario = load_scenario(tiny, ["method.name=local"])
    before = code(scenario, {})
    upgrade(CORE, "# a comment", live=True)
    upgrade(METHODS["lander"].__module__, live=True)
    assert code(scenario, {}) == before
    upgrade("fedtap.seeding", live=True)
    with pytest.raises(InputError, match=r"seeding\.py has changed since this Python imported"):
        code(scenario, {})


def test_what_is_left_out_exists_and_the_top_packages_compute_nothing():
    assert {CORE, *(f"fedtap.{part}" for part in own.COMPUTE_NOTHING)} <= own._AT_IMPORT.keys()
    for file in own.PACKAGE.glob("*/__init__.py"):
        nodes = ast.walk(ast.parse(file.read_bytes()))
        defines = any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in nodes)
        assert not defines or file.parent.name in own.COMPUTE_NOTHING, file


def test_importing_fedtap_notes_its_source_and_stays_light():
    script = "import sys, fedtap; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "fedtap.provenance.code" in loaded and not {"pydantic", "numpy"} & loaded


def test_a_row_from_before_a_key_was_added_is_recognised():
    (row,) = pd.read_parquet(Path(__file__).parents[1] / "results/format-1/runs").to_dict("records")
    old = json.loads(row["config"])
    config = old | {"name": "other", "train": old["train"] | {"precision": "auto", "added": 1}}
    row["config"] = json.dumps(old | {"method": {"name": "/old/m.py"}})
    config["method"] = {"name": "/new/m.py:Mine"}
    earlier = Earlier([row])
    assert earlier(config) == [row]
    for change in ({"seed": 9}, {"method": {"name": "n.py"}}, {"tasks": old["tasks"] | {"x": {}}}):
        assert earlier(config | change) == []


def test_an_old_checkpoint_is_explained_and_kept(tiny, write, tmp_path, capsys):
    old = write(f"checkpoints/{'a' * 16}-{'b' * 16}/00000001-0a0b0c0d/server.safetensors")
    fedtap.run(tiny, ["execution.mode=inline"], out=tmp_path)
    assert "an earlier fedtap" in capsys.readouterr().err and old.exists()


def test_a_folder_of_old_rows_is_explained_once(tiny, tmp_path, capsys):
    shutil.copytree(Path(__file__).parents[1] / "results/format-1", tmp_path / "old")
    for seed, is_said in ((7, True), (8, False)):
        fedtap.run(tiny, ["execution.mode=inline", f"seed={seed}"], out=tmp_path / "old")
        assert ("Starting afresh: an earlier fedtap" in capsys.readouterr().err) == is_said
