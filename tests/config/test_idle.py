"""A key acts or is refused, and one computation has one scenario."""

import pytest

from fedtap import InputError
from fedtap.config.layers import load_scenario
from fedtap.config.scenario import Scenario
from fedtap.config.text import dump_yaml
from fedtap.members import members

STEADY = "tasks={sal:\tactive}"
CIFAR = "cifar100-small data.root=/data"
PLUGINS = """
from fedtap.methods.base import Method
from fedtap.tasks.saliency import Saliency

class Pulled(Method):
    class Options(Method.Options):
        pull: float = 1.0
        power: int = 2
        every: int | None = None

        def idle(self):
            return {} if self.pull else dict.fromkeys(["power", "/train.weight_decay"], "no pull")

        def unset_means(self, scenario):
            return {"every": scenario.rounds}

class Focal(Saliency):
    class Options(Saliency.Options):
        focal: bool = True
        gamma: int = 2

        def idle(self):
            return {} if self.focal else {"gamma": "it is not focal"}
"""


def load(line):
    name, *overrides = line.split(" ")
    return load_scenario(name, overrides)


@pytest.fixture(autouse=True)
def in_a_folder_with_plugins(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGINS)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("base", "idle", "waking"),
    [
        ("quick", "data.alpha=0.1", "data.partition=dirichlet"),
        ("quick", "model.pretrained=false", "model.encoder=resnet18"),
        ("quick tasks.edge=null", "eval.thresholds=7", "tasks.edge=left"),
        (f"quick {STEADY}", "train.clock=client", "dropout=0.1"),
        (f"quick {STEADY}", "train.clock=client", "tasks.sal.clients.0.presence=new"),
        (f"quick {STEADY} eval.every=0", "eval.subset=7", "tasks.depth=inactive"),
        (f"quick {STEADY} eval.every=50", "eval.subset=7", "eval.every=49"),
        (f"quick {STEADY} rounds=2", "dropout=0.1", "rounds=3"),
        (f"quick {STEADY} tasks.sal.dropout=0", "dropout=0.1", "tasks.depth=new"),
        ("quick tasks.sal=[[1,2],[5,6]]", "tasks.sal.dropout=0.1", "tasks.sal=[[1,3]]"),
        (f"quick {STEADY} tasks.sal.drift={{}}", "drift.resample=false", "tasks.depth=new"),
        ("quick drift.classes.strength=0", "drift.classes.start=9", "drift.classes.strength=1"),
        ("quick", "tasks.parts.drift.appearance.start=21", "tasks.parts=active"),
        ("quick tasks.sal.weight=2", "tasks.sal.options.weight=3", "tasks.sal.weight=null"),
        (f"{CIFAR} stages.public_classes=0", "data.alpha=0.1", "stages.public_classes=3"),
        (f"{CIFAR} model.encoder=small", "stages.convnet=null", "model.encoder=test_vit"),
        ("quick method.name=mine.py method.pull=0", "method.power=3", "method.pull=1"),
        ("quick method.name=mine.py method.pull=0", "train.weight_decay=0.5", "method.pull=1"),
        (
            "quick tasks.sal.kind=mine.py tasks.sal.options.focal=false",
            "tasks.sal.options.gamma=1",
            "tasks.sal.options.focal=true",
        ),
    ],
)
def test_an_idle_key_is_refused_until_another_makes_it_act(base, idle, waking):
    with pytest.raises(InputError, match=rf"^{idle.partition('=')[0]}=.*: .+\. Remove it\.$"):
        load(f"{base} {idle}")
    assert load(f"{base} {idle} {waking}") != load(f"{base} {waking}")


@pytest.mark.parametrize(
    ("base", "spelling"),
    [
        ("quick", "data.alpha=0.5"),
        ("quick", "tasks.sal.dropout=0"),
        ("quick", "tasks.sal.label=sal tasks.sal.kind=sal"),
        ("quick", "tasks.semseg=[[1,15],[36,50]]"),
        ("quick", "tasks.sal.clients.1.presence=[[1,50]] tasks.sal.clients.0.dropout=0.0"),
        ("quick", "drift.classes.strength=0 tasks.sal.drift.appearance.strength=0"),
        ("quick", "drift.classes.strength=0 drift.classes.end=50"),
        ("quick-drift", "drift.classes.end=50"),
        ("quick train.lr=1", "train.lr=1.0"),
        (f"quick {STEADY} dropout=0.2", "tasks.sal.dropout=0.2"),
        ("quick method.name=mine.py", "method.every=50"),
    ],
)
def test_two_spellings_of_one_computation_are_one_scenario(base, spelling):
    assert load(f"{base} {spelling}").model_dump_json() == load(base).model_dump_json()


def test_a_value_given_at_every_level_still_acts():
    scenario = load(f"quick {STEADY} dropout=0.5 tasks.sal.dropout=0.5")
    assert all(len(member.present) < 40 for member in members(scenario))


@pytest.mark.parametrize("base", ["quick", "nyud-small data.root=/data"])
def test_a_file_is_refused_for_its_own_idle_key_but_not_for_one_that_is_made_idle(base, tmp_path):
    name, *root = base.split()
    (tmp_path / "uneven.yaml").write_text(f"extends: {name}\ndata.alpha: 0.1\n")
    with pytest.raises(InputError, match=r"data\.alpha=0\.1: .* data\.partition=dirichlet"):
        load_scenario("uneven.yaml", [*root, "rounds=10"])
    with (tmp_path / "uneven.yaml").open("a") as file:
        file.write("data.partition: dirichlet\n")
    (tmp_path / "even.yaml").write_text("extends: uneven.yaml\ndata.partition: equal\n")
    assert load_scenario("uneven.yaml", root).data.alpha == 0.1
    assert load_scenario("uneven.yaml", [*root, "data.partition=equal"]).data.alpha == 0.5
    assert load_scenario("even.yaml", root).data.alpha == 0.5


def test_a_bundled_key_that_is_made_idle_is_reset():
    assert load("quick").eval.thresholds == 19
    assert load("quick tasks.edge=null").eval.thresholds == 99


@pytest.mark.parametrize("exclude_none", [False, True])
def test_a_stored_config_with_idle_keys_opens_and_runs(exclude_none, tmp_path):
    config = load("quick").model_dump(mode="json", exclude_none=exclude_none)
    del config["tasks"]["edge"]
    config["data"]["alpha"] = 0.1
    assert Scenario.parse(config).data.alpha == 0.1
    (tmp_path / "best.yaml").write_text(dump_yaml(config))
    assert load("best.yaml") == load("quick tasks.edge=null")
    (tmp_path / "best.yaml").write_text("# The best point, edited\n" + dump_yaml(config))
    with pytest.raises(InputError, match="it does nothing"):
        load("best.yaml")
