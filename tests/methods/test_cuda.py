"""Every method on a real GPU, beside the CPU. These are skipped on a machine without one."""

import pytest
import torch

import fedtap
from fedtap.config.layers import load_scenario
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.run import play
from fedtap.federation.saved_model import model_file
from fedtap.results.store import Store
from fedtap.results.tables import create_tables

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
PLANNER = Planner()


def played(scenario, device, folder, interrupted=False):
    plan, store = PLANNER.plan(scenario).on(device), Store(folder)
    create_tables(store)
    for stop in range(1, scenario.rounds) if interrupted else ():
        playing = play(plan, store)
        assert next((step.round for step in playing if not step.note), stop) == stop
        playing.close()
    list(play(plan, store))
    results = fedtap.load_results(folder)
    assert results.runs.status.tolist() == ["done"], results.runs.error[0]
    return results


def losses(results, rounds):
    return results.metrics.query(f"metric == 'loss' and round <= {rounds}").value.tolist()


@pytest.fixture(autouse=True)
def full_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def test_a_gpu_computes_what_the_cpu_does(method, scenario_of, tmp_path):
    scenario = scenario_of(method, "train.precision=float32")
    cpu, gpu = (played(scenario, Device(kind), tmp_path / kind) for kind in ("cpu", "cuda"))
    assert losses(gpu, 1) == pytest.approx(losses(cpu, 1), rel=0.01)
    assert losses(gpu, 2) == pytest.approx(losses(cpu, 2), rel=0.1)
    assert gpu.rounds.bytes_up.tolist() == cpu.rounds.bytes_up.tolist()


def test_mixed_precision_whitening_drift_and_resuming_work_on_a_gpu(method, scenario_of, tmp_path):
    settings = ["server.optimizer=whiten", "eval.flops=true", "execution.checkpoint_every=1"]
    settings += ["drift={classes: {}, appearance: {}}", "dropout=0.2"]
    scenario, device = scenario_of(method, *settings), Device("cuda", bfloat16=True)
    whole = played(scenario, device, tmp_path / "whole")
    resumed = played(scenario, device, tmp_path / "resumed", interrupted=True)
    assert losses(resumed, 3) == pytest.approx(losses(whole, 3), rel=0.1)
    model = fedtap.load_model(tmp_path / "whole" / model_file(whole.runs.run_id[0], 0))
    assert model(torch.zeros(1, 32, 32, 3, dtype=torch.uint8).numpy()).isfinite().all()


@pytest.mark.parametrize("name", ["fedtap", "central"])
def test_actors_share_a_gpu(name, tiny, tmp_path):
    settings = [f"method.name={name}", "execution.workers=2"]
    shared = fedtap.run(tiny, settings, out=tmp_path / "actors", quiet=True)
    alone = played(load_scenario(tiny, settings), Device("cuda", True), tmp_path / "inline")
    assert shared.runs.device.tolist() == ["cuda"]
    assert losses(shared, 2) == pytest.approx(losses(alone, 2), rel=0.1)


def test_a_sweeps_trials_share_a_gpu(tiny, tmp_path):
    settings = [f"scenario={tiny}", "seeds=[0]", "space.method.name=[local, fedavg, central]"]
    runs = fedtap.sweep("methods", settings, out=tmp_path, quiet=True).runs
    assert runs[["status", "device"]].to_numpy().tolist() == [["done", "cuda"]] * 3
