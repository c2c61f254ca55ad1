"""What a sweep leaves in its folder. Trials get made-up scores here, and train nothing."""

import shutil
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from fedtap import load_results
from fedtap.commands.summary import describe
from fedtap.config.layers import load_scenario
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.record import run_row
from fedtap.results.notes import note_begun
from fedtap.results.tables import write_run


def holdout(config):
    """Best at M=6, except that seed 0 flatters M=4."""
    size = config["method"].get("M", 0)
    return 50 - abs(size - 6) + 3 * (size == 4 and config["seed"] == 0) + config["rounds"]


@pytest.fixture
def sweep(fedtap, tiny, tmp_path, monkeypatch):
    """Gives the output, the runs that were made, and the scenario in best.yaml."""
    made = []

    def carry_out(search, store, placement, watch, most_followers):
        while plan := search.next():
            note_begun(store, plan.run_id, plan.point)
            row = run_row(plan, "done", score=-holdout(plan.config), error=None)
            write_run(store, row := row | {"holdout_score": holdout(plan.config)}, {})
            search.report(row)
            made.append(plan.run_id)

    monkeypatch.setattr("fedtap.cluster.tuning.carry_out", carry_out)
    monkeypatch.setattr("fedtap.commands.launch.ray_for", lambda *_, **__: nullcontext())
    monkeypatch.setattr("fedtap.cluster.output.check_shared", lambda *_, **__: None)

    def call(space, *overrides, scenario=tiny):
        made.clear()
        (tmp_path / "space.yaml").write_text(f"scenario: {scenario}\nseeds: [0]\nspace: {space}")
        status, output = fedtap("sweep", "space.yaml", *overrides, "--out", "out")
        assert status == 0, output
        best = load_scenario(tmp_path / "out/best.yaml")
        return SimpleNamespace(output=output, made=list(made), best=best)

    return call


@pytest.mark.parametrize(
    "later",
    [
        ["{method.M: [2, 3]}", "seeds=[1,2]"],
        ["{method.M: [2, 3]}", "seeds=[7,8]", "clients_per_task=1"],
        ["{method.M: [4]}"],
        ["{method.tau_k: [0.5]}", "seeds=[1,2]", "method.M=2"],
        ["{train.lr: [0.1]}", "seeds=[1,2]", "method.name=fedavg"],
    ],
)
def test_a_later_sweep_does_not_replace_the_best_with_a_worse_point(later, sweep):
    sweep("{method.M: [4, 6], clients_per_task: [2]}", "seeds=[0,1,2]")
    best = sweep(*later).best
    assert (best.method.name, best.method.M, best.clients_per_task) == ("fedtap", 6, 2)


def test_the_best_of_another_scenario_keeps_its_file(sweep, tmp_path):
    sweep("{method.M: [3]}")
    for size in (2, 6):
        smoke = sweep(f"{{method.M: [{size}]}}", "rounds=3")
        assert (smoke.best.method.M, smoke.best.rounds) == (3, 5)
        assert "best.yaml stays" in smoke.output and "out/best-new.yaml" in smoke.output
    assert sweep("{method.M: [5]}").best.method.M == 5
    other = load_scenario(tmp_path / "out/best-new.yaml")
    assert (other.method.M, other.rounds) == (6, 3)


def test_keys_that_an_earlier_sweep_varied_compete(sweep):
    sweep("{train.optimizer: [sgd], clients_per_task: [2], method.M: [6]}")
    later = sweep("{method.M: [2]}")
    assert later.best.method.M == 6 and "best-new" not in later.output


def test_a_plugin_stays_the_best_when_a_later_sweep_does_not_name_it(sweep, tmp_path):
    plugin = "from fedtap.methods.fedtap.method import FedTAP\nclass Mine(FedTAP): ..."
    (tmp_path / "mine.py").write_text(plugin)
    output = sweep("{method.name: [mine.py, local]}", "method.M=6").output
    assert describe({"tasks": {"kind": "/home/mine.py"}}) == "tasks={kind: mine}"
    assert "\nmine " in output and str(tmp_path / "mine.py") not in output
    assert sweep("{method.M: [3, 5]}").best.method.name.endswith("mine.py:Mine")


def test_the_best_yaml_of_an_earlier_fedtap_is_moved_aside(sweep, tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "results/format-1", tmp_path / "out")
    (out / "best.yaml").write_text("name: old")
    assert sweep("{method.M: [2]}").best.method.M == 2
    assert [file.read_text() for file in out.glob("earlier/*/best.yaml")] == ["name: old"]


def test_runs_of_other_code_do_not_compete(sweep, tmp_path):
    plugin = "from fedtap.methods.fedtap.method import FedTAP\nclass Mine(FedTAP):\n    version = "
    for version, size in ((1, 6), (22, 5)):
        (tmp_path / "mine.py").write_text(f"{plugin}{version}")
        assert size == sweep(f"{{method.M: [{size}]}}", "method.name=mine.py:Mine").best.method.M


def test_an_edited_best_yaml_stays(sweep, tmp_path):
    sweep("{method.M: [2]}")
    (file := tmp_path / "out/best.yaml").write_text(edited := f"{file.read_text()}# For table 2\n")
    assert "the new one is best-new.yaml" in sweep("{method.M: [6]}").output
    assert file.read_text() == edited
    assert load_scenario(tmp_path / "out/best-new.yaml").method.M == 6


def test_best_yaml_is_its_run_with_explicit_nulls_under_a_name_of_its_own(sweep, staged, tmp_path):
    best = sweep("{train.lr: [1e-5]}", "method.name=fedavg", "stages.convnet=null", scenario=staged)
    assert best.best.stages.convnet is None and best.best.name == "space-best"
    assert [Planner().plan(best.best).on(Device()).run_id] == best.made


@pytest.mark.parametrize("search", [[], ["search=optuna", "samples=8"]])
def test_a_sweep_makes_only_its_damaged_run_again(search, sweep, tmp_path):
    space = "{method.tau_k: {low: 0.1, high: 0.9}}" if search else "{method.M: [2, 3]}"
    run_id = sweep(space, *search).made[-1]
    (tmp_path / f"out/runs/{run_id}.parquet").write_text("half a file")
    again = sweep(space, *search)
    assert again.made == [run_id] and f"run {run_id} is made again" in again.output
    assert not load_results(tmp_path / "out").damaged
