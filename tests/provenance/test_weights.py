from torch import nn

from fedtap.config.layers import load_scenario
from fedtap.federation.checkpoint import checkpoint_folder
from fedtap.federation.planner import Planner
from fedtap.methods.blocks import text
from fedtap.provenance.files import weights_digest


def test_batch_norm_statistics_count():
    before = weights_digest([norm := nn.BatchNorm2d(2)])
    norm.running_mean += 1
    assert weights_digest([norm]) != before and weights_digest([]) == ""


def test_landers_text_model_counts_as_its_code(tiny, monkeypatch):
    scenario = load_scenario(tiny, ["method.name=lander"])
    before = Planner().plan(scenario)
    pooler = text.load(scenario.method.text_model)[1].pooler.dense
    monkeypatch.setattr(pooler, "bias", nn.Parameter(pooler.bias + 1))
    monkeypatch.setattr(text, "fingerprint", text.fingerprint.__wrapped__)
    after = Planner().plan(scenario)
    assert after.code != before.code and after.weights_fingerprint == before.weights_fingerprint


def test_a_renamed_plugin_finds_its_checkpoints(tiny, write):
    source = "from fedtap.methods.base import Method\nclass Mine(Method): pass"
    scenarios = (load_scenario(tiny, [f"method.name={write(n, source)}"]) for n in ("a.py", "b.py"))
    assert len({checkpoint_folder(Planner().plan(scenario)) for scenario in scenarios}) == 1
