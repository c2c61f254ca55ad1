"""A stored config takes overrides as the scenario that it came from does."""

import pytest

from fedtap.config.layers import load_scenario
from fedtap.config.text import dump_yaml
from fedtap.federation.planner import Planner

HEAVY = """
from fedtap.tasks.saliency import Saliency

class Heavy(Saliency):
    class Options(Saliency.Options):
        weight: float = 77
"""


@pytest.fixture(scope="module")
def plan():
    planner = Planner()
    return lambda scenario, overrides: planner.plan(load_scenario(scenario, overrides.split()))


@pytest.mark.parametrize(
    ("stored", "override"),
    [
        ("method.M=4", "method.name=fedtap-literal"),
        ("method.name=fedtap-literal method.M=10", "method.name=fedtap"),
        ("", "method.name=fedtap-literal"),
        ("method.name=fedavg", "server.optimizer=adam"),
        ("method.name=fedavg server.optimizer=adam", "server.optimizer=momentum"),
        ("train.samples_per_round=null", "train.epochs=2"),
        ("", "clients_per_task=2"),
        ("train.samples_per_round=null", "clients_per_task=2"),
        ("tasks.edge=active", "tasks.sal.kind=heavy.py"),
    ],
)
def test_spelt_out_defaults_follow_an_override(stored, override, plan, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "heavy.py").write_text(HEAVY)
    first = plan(tiny, stored)
    (tmp_path / "best.yaml").write_text(f"# The best point\n{dump_yaml(first.config)}")
    assert plan("best.yaml", "").run_id == first.run_id
    assert plan("best.yaml", override).config == plan(tiny, f"{stored} {override}").config


def test_a_default_that_the_user_wrote_holds_for_another_method(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("extends: quick\nmethod.d: 1024")
    assert load_scenario(file, ["method.name=fedtap-literal"]).method.d == 1024
