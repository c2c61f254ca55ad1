"""A relative path starts from the file that holds it, or else from the current folder."""

import pytest

from fedtap.config.idle import value_at
from fedtap.config.layers import load_scenario
from fedtap.sweeps.space import load_space

PLUGINS = """
from pathlib import Path
from pydantic import FilePath
from fedtap.methods.base import Method
from fedtap.settings import UserPath
from fedtap.tasks.saliency import Saliency

class Mine(Method):
    class Options(Method.Options):
        table: UserPath | None = None
        priors: list[Path] = []
        note: str = ""

class Weighted(Saliency):
    class Options(Saliency.Options):
        prior: FilePath
"""
BASE = "extends: quick\n"


@pytest.fixture(autouse=True)
def conf(tmp_path, monkeypatch):
    (tmp_path / "conf" / "words").mkdir(parents=True)
    (tmp_path / "conf" / "mine.py").write_text(PLUGINS)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "conf"


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("method: {name: lander, text_model: ./gone}", "method.text_model", "{}/gone"),
        ("method: {name: lander, text_model: words}", "method.text_model", "{}/words"),
        ("method: {name: lander, text_model: org/name}", "method.text_model", "org/name"),
        ("model.encoder: local-dir:words", "model.encoder", "local-dir:{}/words"),
        ("method: {name: mine.py, table: t.csv}", "method.table", "{}/t.csv"),
        ("method: {name: mine.py, note: t.csv}", "method.note", "t.csv"),
        ("data: {name: pascal-context, root: 007}", "data.root", "{}/007"),
        ("data: {name: pascal-context, root: 2024-01-02}", "data.root", "{}/2024-01-02"),
    ],
)
def test_a_path_starts_from_its_file(text, key, expected, conf):
    (conf / "s.yaml").write_text(BASE + text)
    assert str(value_at(load_scenario("conf/s.yaml"), key)) == expected.format(conf)


def test_each_layer_has_its_own_folder_and_the_stored_paths_are_absolute(conf, tmp_path):
    text = "method.priors: [a, ../b]\ntasks.sal.options.prior: mine.py\n"
    (conf / "s.yaml").write_text(BASE + text + "method.name: mine.py\ntasks.sal.kind: mine.py")
    config = load_scenario("conf/s.yaml", ["method.table=t.csv"]).model_dump(mode="json")
    assert config["method"]["priors"] == [f"{conf}/a", f"{tmp_path}/b"]
    assert config["method"]["table"] == f"{tmp_path}/t.csv"
    assert config["tasks"]["sal"]["options"] == {"prior": f"{conf}/mine.py"}


def test_a_path_in_a_tune_space_starts_from_the_space(conf):
    (conf / "space.yaml").write_text(
        "set: {method.name: mine.py}\nspace:\n  method.table: [a, b]\n"
        "  tasks: [{sal: {kind: mine.py, options: {prior: mine.py}}}]"
    )
    examples = load_space("conf/space.yaml").examples
    assert {scenario.method.table for scenario in examples} == {conf / "a", conf / "b"}
    assert examples[0].tasks["sal"].options == {"prior": f"{conf}/mine.py"}
