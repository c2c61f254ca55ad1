"""Every method's losses and scores on the tiny scenarios, against those in reference_curves.json.

A change that means to alter them records them anew: RECORD_CURVES=1 pytest -k reference_curves
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import fedtap

FILE = Path(__file__).with_name("reference_curves.json")
NORMED = "model.encoder=test_resnet model.pretrained=false"
CASES = {
    "local": "",
    "central": "",
    "fedavg": "",
    "fedavg per task": "method.decoder=per-task clients_per_task=2",
    "fedavg with batch norm": NORMED,
    "fedavg with drift": "dropout=0.3 drift.classes.strength=1 drift.appearance.strength=1",
    "fedavg-encoder": "",
    "fedprox": "method.mu=1",
    "ditto": "method.strength=1",
    "mocha": "method.strength=1",
    "matfl": "",
    "fedhca2": "",
    "lander": "",
    "fedta": "",
    "fedtap": "method.d=1024 clients_per_task=2",
    "fedtap whitened": "server.optimizer=whiten server.private=false method.d=1024 "
    "clients_per_task=2",
    "fedtap-literal": "",
    "stages/local": "",
    "stages/fedavg": "",
    "stages/fedprox": "method.mu=1",
    "stages/fednova": "",
    "stages/fedlwf": "",
    "stages/target": "",
    "stages/mfcl": "",
    "stages/fedvit": "",
    "stages/fedl2p": "data.augment.flip=true",
    "stages/feddualp": "",
    "stages/fedmgp": "",
    "stages/fedta": "",
    "stages/fedta without anchors": "method.tail_anchor=false method.sikf=false",
    "stages/fedtap": "method.d=1024",
    "stages/fedtap-literal": "",
}


@pytest.mark.parametrize("case", CASES)
def test_a_method_follows_its_reference_curves(case, scenario_of, tmp_path):
    scenario = scenario_of(case.split()[0], "execution.mode=inline", *CASES[case].split())
    (file := tmp_path / "case.yaml").write_text(scenario.model_dump_json())
    metrics = fedtap.run(file, out=tmp_path, quiet=True).metrics
    metrics = metrics.query("split != 'constant'").sort_values(
        ["round", "client", "split", "metric"]
    )
    found = {name: metrics.query("metric == @name").value.tolist() for name in ("loss", "score")}

    curves = json.loads(FILE.read_text())
    if "RECORD_CURVES" in os.environ:
        curves[case] = {name: [float(f"{v:.6g}") for v in found[name]] for name in found}
        lines = (f"{json.dumps(name)}: {json.dumps(curves[name])}" for name in curves)
        FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    # In its second stage, a small ResNet makes a percent of another processor's rounding.
    exact = len(found["loss"]) // 2 if "/" in case else None
    assert found["loss"][:exact] == pytest.approx(curves[case]["loss"][:exact], rel=2e-3)
    assert found["loss"] == pytest.approx(curves[case]["loss"], rel=3e-2)
    # On so few images, another processor's rounding may flip a prediction here and there.
    gaps = np.abs(np.subtract(found["score"], curves[case]["score"]))
    assert gaps[: len(gaps) // 2].mean() < 0.5 and gaps.mean() < (2 if exact else 0.5)
