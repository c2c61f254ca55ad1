"""What a planned run records decides which runs the analysis passes over. Nothing is trained."""

import sys

import numpy as np
import pytest
from PIL import Image

import fedtap
from fedtap import analysis
from fedtap.config.layers import load_scenario
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.record import run_row
from fedtap.provenance import files
from fedtap.results.notes import note_request
from fedtap.results.store import Store
from fedtap.results.tables import create_tables, is_done, write_run

METHOD = """
from pathlib import Path
from fedtap.methods.base import Method
{top}
class Mine(Method):
    class Options(Method.Options):
        mode: str = ""
        table: Path | None = None

    def downloads(self):
        return {downloads}
"""
TASK = "from fedtap.tasks.saliency import Saliency\nclass Soft(Saliency): edit = {}"


def method(top="", downloads="{}"):
    return METHOD.format(top=top, downloads=downloads)


class Folder:
    def __init__(self, path, scenario):
        self.store, self.scenario = Store(path), scenario
        create_tables(self.store)

    def ask(self, *overrides, scenario=None):
        plan = Planner().plan(load_scenario(scenario or self.scenario, overrides)).on(Device())
        note_request(self.store, {plan.run_id: plan.ingredients})
        if not is_done(self.store, plan.run_id):
            write_run(self.store, run_row(plan, "done", score=1, holdout_score=1), {})
        return plan.run_id

    @property
    def results(self):
        return fedtap.load_results(self.store.uri)

    @property
    def current(self):
        return set(analysis.finished(self.results)["run_id"])

    @property
    def variants(self):
        return set(analysis.finished(self.results)["variant"])


@pytest.fixture
def out(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path / "out", tiny)


@pytest.mark.parametrize(
    ("base", "key", "values"),
    [
        ("method.delta_add: 0.5", "method.apa", ("true", "false")),
        ("data: {partition: dirichlet, alpha: 0.1}", "data.partition", ("equal", "dirichlet")),
        (
            "server: {optimizer: whiten, spectral_power: 0.5}",
            "server.optimizer",
            ("plain", "whiten"),
        ),
        ("train.samples_per_round: 8", "train.epochs", ("null", "1")),
        ("eval.thresholds: 5\ntasks.sal.kind: t.py", "tasks.sal.kind", ("null", "t.py")),
    ],
)
def test_an_idle_key_does_not_vary(base, key, values, out, tiny, write):
    write("t.py", TASK.format(1))
    scenario = write("base.yaml", f"extends: {tiny}\n{base}")
    for value in values:
        out.ask(f"{key}={value}", scenario=scenario)
    assert list(analysis.varied(out.results)) == [key]
    assert analysis.sensitivity(out.results)[["key", "verdict"]].values.tolist() == [
        [key, "one seed"]
    ]


@pytest.mark.parametrize(
    ("before", "edited", "after"),
    [(["m.py"], "m.py", "m:Mine"), (["m.py", "copy/m.py"], "copy/m.py", "copy/m.py")],
)
def test_an_edit_replaces_a_plugin_under_any_spelling(before, edited, after, out, write, tmp_path):
    sys.path.append(str(tmp_path))
    for name in before:
        write(name, method())
        out.ask(f"method.name={name}")
    write(edited, method("EDIT = 1"))
    assert {out.ask(f"method.name={after}")} == out.current


def test_a_copy_of_the_old_text_is_compared_with_the_edit(out, write):
    ids = set()
    for name, top in (("m.py", ""), ("m.py", "EDIT = 1"), ("old/m.py", "")):
        ids.add(out.ask(f"method.name={write(name, method(top))}"))
    assert out.current == ids and all("code=" in name for name in out.variants)


def test_an_edit_to_a_task_or_a_helper_replaces_every_method_that_used_it(out, write):
    write("t.py", TASK.format(1))
    write("helper.py", "EDIT = 1")
    first, second = (write(name, method("import helper")) for name in ("a.py", "b.py"))
    kept = out.ask("method.name=local")
    out.ask("method.name=local", "tasks.sal.kind=t.py")
    out.ask(f"method.name={first}")
    write("t.py", TASK.format(2))
    write("helper.py", "EDIT = 2")
    assert {out.ask(f"method.name={second}", "tasks.sal.kind=t.py"), kept} == out.current


def test_an_upgrade_of_the_shared_code_replaces_every_method(out, monkeypatch):
    out.ask("method.name=local")
    monkeypatch.setattr("fedtap.provenance.code._own_meaning", lambda name: "edited")
    assert {out.ask()} == out.current


def test_other_methods_and_tasks_replace_nothing_and_name_no_fingerprint(out):
    out.ask("method.name=local")
    out.ask("method.name=local", "tasks.twin.label=sal", "tasks.twin.presence=active")
    out.ask("method.name=local", "data.size=[32,32]")
    out.ask()
    assert len(out.current) == 4
    assert not analysis.varied(out.results).filter(like="fingerprint").size


@pytest.mark.parametrize("change", ["data.size=[8,8]", "tasks.b=null", "data.labels.c.kind=sal"])
def test_mended_masks_replace_the_broken_whatever_else_changes(change, out, write, tmp_path):
    def draw(root, width):
        for number in range(12):
            photo = np.random.default_rng(number).integers(256, size=(16, 16, 3), dtype=np.uint8)
            mask = np.tri(16, k=width, dtype=np.uint8) * 255
            for name, array in (("images", photo), ("a", mask), ("b", mask.T)):
                folder = tmp_path / root / ("val" if number > 9 else "train") / name
                folder.mkdir(parents=True, exist_ok=True)
                Image.fromarray(array).save(folder / f"{number}.png")
        return f"data.root={root}"

    out.scenario = write(
        "own.yaml",
        """
        data: {name: folder, size: [16, 16], labels: {a: {kind: sal}, b: {kind: sal}}}
        tasks: {a: active, b: active}
        clients_per_task: 1
        train.batch_size: 2
        """,
    )
    other = out.ask(draw("other", 1))
    out.ask(draw("set", 2))
    assert {out.ask(draw("set", 3), change), other} == out.current
    assert list(analysis.superseded(out.results)["changed"]) == ["data"]


@pytest.mark.parametrize("name", ["self.options.mode", "'teacher'"])
def test_downloads_that_a_setting_chooses_are_rivals(name, out, write):
    write("m.py", method(downloads=f"{{{name}: 'hash of ' + self.options.mode}}"))
    for teacher in ("resnet18", "resnet34"):
        out.ask("method.name=m.py", f"method.mode={teacher}")
    assert out.variants == {"m:Mine mode=resnet18", "m:Mine mode=resnet34"}


def test_a_word_is_no_path(out, write):
    write("m.py", method())
    assert len({out.ask("method.name=m.py", "method.mode=out") for _ in range(2)}) == 1


def test_an_input_goes_by_its_content_and_the_end_of_its_path(out, write):
    def ask(table):
        return out.ask("method.name=m.py", f"method.table={table}")

    write("m.py", method())
    file, _ = (write(f"{folder}/table/1.txt", "1") for folder in "ab")
    first, other = ask("a/table"), ask("b/table")
    file.chmod(0o600)
    file.touch()
    assert ask("a/table") == first
    file.write_text("2")
    assert {ask("a/table"), other} == out.current and first not in out.current
    assert out.variants == {"m:Mine table=a/table", "m:Mine table=b/table"}


def test_a_huge_folder_is_not_read(write, monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES_READ", 0)
    monkeypatch.setattr(files, "_bytes", None)
    before = files.content((file := write("a.txt", "1")).parent)
    file.chmod(0o600)
    assert files.content(file.parent) == before != files.content(write("a.txt", "22").parent)
