"""Plug-ins, starting from the examples in docs/plugins.md."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import fedtap
from fedtap.config.layers import load_scenario
from fedtap.config.text import read_yaml
from fedtap.errors import InputError, RunError
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.run import play
from fedtap.results.store import Store
from fedtap.results.tables import create_tables

PAGE = (Path(__file__).parents[1] / "docs/plugins.md").read_text("utf-8")

COUNTER = """
import torch
from fedtap.methods.base import Method

class Counter(Method):
    '''Reports, as its loss, the rounds that it remembers and what the server last told it.'''

    reports = ("rounds",)

    def prepare(self):
        self.state["uploads"] = 0

    def train(self, client):
        rounds = client.memory.get("rounds", torch.zeros(0))
        client.memory["rounds"] = torch.cat([rounds, torch.tensor([client.id + 1.0])])
        return float(client.memory["rounds"].sum() + 100 * client.memory.get("uploads", 0))

    def upload(self, client):
        return {"rounds": client.memory["rounds"]}

    def aggregate(self, round, uploads):
        self.state["uploads"] += len(uploads)
        return {client: {"uploads": torch.tensor(self.state["uploads"])} for client in uploads}

class Leak(Counter):
    def upload(self, client):
        return {"head": client.learner.weights["head"]}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    for name, text in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).write_text(text)
    (folder / "counter.py").write_text(COUNTER)
    (folder / "broken.py").write_text("import no_such_module")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])


def test_the_pages_commands_change_the_outcome(run_tiny):
    commands = re.findall(r"^fedtap run quick (.*)", PAGE, re.MULTILINE)
    runs = [run_tiny("method.name=local", *shlex.split(command)) for command in ["", *commands]]
    assert len({tuple(results.metrics.value) for results in runs}) == 4


@pytest.mark.parametrize("suffix", [".py", ""], ids=["file", "module"])
def test_a_sweep_over_their_settings_runs_in_actors_as_inline(
    suffix, folder, tiny, private_ray, assert_identical, tmp_path
):
    space = folder / f"mine{len(suffix)}.yaml"
    space.write_text((folder / "mine.yaml").read_text().replace(".py:", f"{suffix}:"))
    fixed = read_yaml(space)["set"]
    where = [f"scenario={tiny}", "execution.workers=2", "max_concurrent=1"]
    swept = fedtap.sweep(space, where, out=tmp_path / "sweep", quiet=True)
    assert swept.runs.status.tolist() == ["done"] * 4
    assert swept.metrics.groupby("run_id").value.agg(tuple).nunique() == 4

    inline = fedtap.run(tiny, fixed | {"execution.mode": "inline"}, out=tmp_path / "in", quiet=True)
    assert_identical(swept.select(inline.runs.run_id), inline)
    if suffix:
        alone = fedtap.run(tiny, fixed | {"execution.workers": 1}, out=tmp_path / "run", quiet=True)
        assert_identical(alone, inline)


def test_a_saved_model_imports_only_a_listed_file_which_may_have_moved(tiny, tmp_path):
    first, moved = tmp_path / "mine.py", tmp_path / "elsewhere" / "mine.py"
    first.write_text(COUNTER)
    settings = [f"method.name={first}:Counter", "execution.mode=inline"]
    fedtap.run(tiny, [*settings, "execution.save_models=true"], out=tmp_path / "out", quiet=True)
    model = min(tmp_path.glob("out/models/*/*"))
    for plugins in ([], ["counter.py"]):
        with pytest.raises(InputError, match=re.escape(f"pass plugins=['{first}:Counter']")):
            fedtap.load_model(model, plugins)
    before = fedtap.load_model(model, [f"{first}:Counter"]).network.head.weight
    moved.parent.mkdir()
    first.rename(moved)
    assert fedtap.load_model(model, [str(moved)]).network.head.weight.equal(before)


def test_state_survives_rounds_a_pause_and_a_resume_and_stays_with_its_client(tiny, tmp_path):
    settings = ["method.name=counter.py:Counter", "execution.checkpoint_every=1"]
    plan, store = Planner().plan(load_scenario(tiny, settings)).on(Device()), Store(tmp_path)
    create_tables(store)
    playing = play(plan, store)
    assert [next(playing).round for _ in range(3)] == [1, 2, 3]
    playing.close()
    assert [step.round for step in play(plan, store)] == [3, 4, 5]
    losses = fedtap.load_results(tmp_path).metrics.query("metric == 'loss'")
    assert losses.groupby("client").value.agg(list).to_dict() == {
        0: [1, 302],
        1: [2, 904],
        2: [3, 306, 609, 712, 915],
        3: [4, 308, 612],
    }


def test_uploading_a_private_part_fails_the_run(run_tiny):
    with pytest.raises(RunError, match=r"uploads \['head'\], which it keeps private"):
        run_tiny("method.name=counter.py:Leak")


def test_editing_a_plugin_starts_a_new_run(run_tiny, tmp_path):
    file = tmp_path / "edited.py"
    for text in (COUNTER, COUNTER, COUNTER.replace("100 *", "200 *")):
        file.write_text(text)
        last = run_tiny(f"method.name={file}:Counter", out=tmp_path / "out")
    assert fedtap.load_results(tmp_path / "out").runs.run_id.nunique() == 2
    assert last.metrics.query("metric == 'loss'").value.max() == 1815


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("method.name=fedprx", "no such method. Did you mean fedprox?"),
        ("method.name=missing.py", "missing.py cannot be imported: FileNotFoundError"),
        ("method.name=missing:Class", "No module named 'missing'"),
        ("method.name=broken.py", "No module named 'no_such_module'"),
        ("method.name=elastic.py:Elastik", "Did you mean Elastic?"),
        ("method.name=counter.py", "counter.py:Class. Valid: Counter, Leak."),
        ("method.name=focal.py", "defines no subclass of fedtap.methods.base.Method"),
        ("method.name=__main__:Mine", "move the class to a file of its own"),
        ("method={name: elastic.py, pul: 1}", "method.pul=1: unknown key. Did you mean pull?"),
        ("data.name=elastic.py", "defines no subclass of fedtap.data.source.Source"),
        ("tasks.semseg.kind=focal.py:Fokal", "Did you mean Focal?"),
        ("tasks.semseg={kind: focal.py, options: {gama: 1}}", "tasks.semseg.options.gama=1"),
    ],
)
def test_a_bad_name_is_refused_with_its_cure(run_tiny, setting, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run_tiny(setting)
