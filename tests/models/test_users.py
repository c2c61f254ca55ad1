"""Users' modules as encoders and as whole networks, starting from those in docs/models.md."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

import fedtap
from fedtap.commands.display import Display
from fedtap.commands.preview import preview
from fedtap.config.layers import load_scenario
from fedtap.errors import InputError
from fedtap.federation.central import CentralExecutor
from fedtap.federation.jobs import GetModel, Train
from fedtap.federation.planner import Planner
from fedtap.methods import METHODS
from fedtap.models.flat import FlatWeights
from fedtap.models.initial import initial_classifier, initial_network
from fedtap.models.learner import Predictor
from fedtap.models.network import seeded
from fedtap.models.settings import ModelSettings

PAGE = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
NETS = """
import torch
import torch.nn.functional as F
from torch import nn

class Maps(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.fine, self.coarse = nn.Conv2d(3, width, 2, 2), nn.Conv2d(width, 6, 2, 2)
        self.norm = nn.BatchNorm2d(6)

    def forward(self, x):
        fine = self.fine(x).relu()
        fine = fine.view(len(x), -1).view_as(fine)  # which channels-last would break
        return {"coarse": self.norm(self.coarse(fine)), "fine": fine}

class UNet(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.last = nn.Conv2d(5, outputs, 3, padding=1)
        self.encoder, self.join = Maps(), nn.Conv2d(10, 5, 1)

    def body(self, x):
        maps = self.encoder(x)
        both = torch.cat([F.interpolate(maps["coarse"], scale_factor=2), maps["fine"]], 1)
        return self.join(both).tanh()

    def forward(self, x):
        return F.interpolate(self.last(self.body(x)), x.shape[2:], mode="bilinear")

class Flat(nn.Sequential):
    def __init__(self, outputs):
        super().__init__(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, outputs, 1))

class Digits(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.convolution, self.linear = nn.Conv2d(3, 2, 4, 4), nn.LazyLinear(outputs)

    def forward(self, x):
        return F.log_softmax(self.linear(self.convolution(x).view(len(x), -1)), 1)

class Squashed(UNet):
    def forward(self, x):
        return super().forward(x).sigmoid()

class Rescaling(UNet):
    def forward(self, x):
        return super().forward(2 * x)

class Peeking(UNet):
    def body(self, x):
        return super().body(x) + 0 * x.mean()

class Nearest(UNet):
    def forward(self, x):
        return F.interpolate(self.last(self.body(x)), scale_factor=2)

class Normed(UNet):
    def __init__(self, outputs):
        super().__init__(outputs)
        self.join = nn.Sequential(self.join, nn.BatchNorm2d(5))

class Listed(UNet):
    def __init__(self, outputs):
        super().__init__(outputs)
        self.encoder = nn.ModuleList([nn.Conv2d(3, 5, 2, 2)])

    def body(self, x):
        return self.encoder[0](x)

class Fixed(UNet):
    def __init__(self, outputs):
        super().__init__(outputs)
        self.encoder.requires_grad_(False)

class Shape(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def forward(self, x):
        assert x.shape[2:] == (64, 16)
        return x.mean((2, 3))

class TwoLayers(nn.Sequential):
    def __init__(self, outputs):
        super().__init__(nn.Conv2d(3, outputs, 1), nn.Conv2d(outputs, outputs, 1))

class Tokens(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 4, 4, 4)

    def forward(self, x):
        return super().forward(x).flatten(2)
"""
THRIFT = {
    "lander": ["method.images=4", "method.generator_batch=4", "method.generator_steps=1"],
    "fedtap-literal": ["method.d=8"],
}
DENSE = [n for n in METHODS.bundled if any(m.needs != "stages" for m in METHODS.forms(n))]
SHORT = ["rounds=3", "eval.every=0", "train.samples_per_round=4", "data.test_images=4"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, text in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).write_text(text)
    (folder / "nets.py").write_text(NETS)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("name", re.findall(r"^fedtap run quick model.name=(\S+)", PAGE, re.M))
def test_the_pages_torchvision_models_train_and_load(name, run_tiny, tmp_path):
    settings = [*SHORT, "rounds=1", "tasks={depth: active}", "method.name=fedavg"]
    run = run_tiny(*settings, f"model.name={name}", out=tmp_path).runs.iloc[0]
    file = tmp_path / f"models/{run.run_id}/client-0.safetensors"
    with pytest.raises(InputError, match="needs code of your own"):
        fedtap.load_model(file)
    model = fedtap.load_model(file, plugins=[name.partition(":")[0]])
    assert model([np.zeros((21, 30, 3), np.uint8)]).shape == (1, 1, 21, 30)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        *product(["UNet", "Maps model.frozen=true"], DENSE),
        *product(["Maps", "Flat"], ["central", "fedta", "fedtap", "lander"]),
    ],
)
def test_every_method_trains_them(model, method, run_tiny):
    settings = [*SHORT, *f"model.name=nets.py:{model}".split(), *THRIFT.get(method, [])]
    assert run_tiny(*settings, f"method.name={method}").runs.score.notna().all()


@pytest.mark.parametrize("model", ["Maps", "Digits", "Maps model.frozen=true"])
def test_they_classify_with_and_without_stages(model, run_tiny, classes, staged):
    settings = ["method.name=fedavg", *f"model.name=nets.py:{model}".split()]
    for scenario in (classes, staged):
        assert run_tiny(*settings, scenario=scenario).runs.score.between(0, 100).all()


@pytest.mark.parametrize("name", ["UNet", "Flat"])
@torch.no_grad()
def test_a_network_in_parts_is_the_network_as_written(name):
    settings, images = ModelSettings(name=f"nets.py:{name}"), torch.randn(2, 3, 24, 40)
    network = initial_network(settings, (32, 32), seed=3, task=0, tasks=2, outputs=2).eval()
    with seeded(3, "encoder"):
        whole = settings.module(outputs=2).eval()
    (whole.last if name == "UNet" else whole[2]).load_state_dict(network.head.state_dict())
    sizes = {part: where.stop - where.start for part, where in FlatWeights(network).parts.items()}
    torch.testing.assert_close(network(images).prediction, whole(images))
    expected = {"UNet": (52 + 102 + 12, 55, 92), "Flat": (112, 8, 10)}[name]
    assert sizes == dict(zip(("encoder", "decoder", "head"), expected, strict=True))


def test_any_resizing_may_follow_the_last_layer():
    network = initial_network(ModelSettings(name="nets.py:Nearest"), (32, 32), 0, 0, 1, 3)
    assert network(torch.randn(2, 3, 32, 32)).prediction.shape == (2, 3, 32, 32)


def test_a_frozen_encoder_of_vectors_gets_the_images_undistorted():
    settings = ModelSettings(name="nets.py:Shape", frozen=True)
    network = initial_classifier(settings, (64, 16), 0, 5)
    assert network(torch.randn(2, 3, 64, 16)).prediction.shape == (2, 5)


def test_central_averages_the_statistics_of_a_decoder_over_its_tasks_clients(tiny):
    settings = ["model.name=nets.py:Normed", "method.name=central", "train.samples_per_round=4"]
    problem = Planner().problem(
        load_scenario(tiny, [*settings, "clients_per_task=2", "tasks={sal: active}"])
    )
    means, central = [], CentralExecutor(problem, "cpu")
    for member in problem.members:
        predictor = Predictor(problem.network("sal").train(), problem.tasks["sal"], False)
        predictor.loss(next(problem.loader(member, 1, predictor).batches()))
        means.append(predictor.network.decoder.rest.network.join[1].running_mean)
    central.run(1, {id: Train((id,)) for id in (0, 1)})
    found = central.run(1, {0: GetModel()})[0]["decoder.rest.network.join.1.running_mean"]
    torch.testing.assert_close(found, (means[0] + means[1]) / 2)


def test_tasks_share_all_of_a_whole_network_but_its_head():
    settings = ModelSettings(name="nets.py:UNet")
    one, other = (FlatWeights(initial_network(settings, (32, 32), 0, t, 2, 1 + t)) for t in (0, 1))
    assert [one[part].equal(other[part]) for part in one.parts] == [True, True, False]


def test_a_whole_classifier_trains_as_it_does_in_plain_torch():
    settings, images = ModelSettings(name="nets.py:Digits"), torch.randn(4, 3, 8, 8)
    network, whole = initial_classifier(settings, (8, 8), 0, 3), settings.module(outputs=3)
    whole.convolution.load_state_dict(network.encoder.body.network.convolution.state_dict())
    whole.linear.load_state_dict(network.decoder.state_dict())
    gradient, target = FlatWeights(network).attach_gradient(), torch.tensor([0, 1, 2, 0])
    torch.nn.functional.cross_entropy(network(images).prediction, target).backward()
    torch.nn.functional.nll_loss(whole(images), target).backward()
    torch.testing.assert_close(gradient, torch.cat([p.grad.flatten() for p in whole.parameters()]))


def test_weights_fill_all_of_a_whole_network_but_its_last_layer(tmp_path):
    trained = ModelSettings(name="nets.py:UNet").module(outputs=7)
    torch.save(trained.state_dict(), tmp_path / "unet.pt")
    settings = ModelSettings(name="nets.py:UNet", weights=tmp_path / "unet.pt")
    network = initial_network(settings, (32, 32), 0, 0, 1, outputs=3)
    assert network.encoder.body.fine.weight.equal(trained.encoder.fine.weight)
    assert network.decoder.rest.network.join.weight.equal(trained.join.weight)


def test_edits_and_options_make_another_run_and_the_seed_no_other_weights(tiny, tmp_path):
    def plan(*settings):
        return Planner().plan(load_scenario(tiny, [f"model.name={file}:Maps", *settings]))

    (file := tmp_path / "edited.py").write_text(NETS)
    first, reseeded, wider = plan(), plan("seed=1"), plan("model.options.width=5")
    file.write_text(NETS.replace(".relu()", ".tanh()"))
    assert len({first.run_id, wider.run_id, plan().run_id}) == 3
    assert first.ingredients == reseeded.ingredients
    assert wider.footprint.weights > first.footprint.weights


def test_plan_names_it(tiny, capsys):
    preview(str(tiny), ["model.name=nets.py:UNet"], None, Display())
    assert "Model: nets:UNet" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model.name=resnet18", "For one of timm's models, set model.encoder"),
        ("model.name=nets.py", "name a class"),
        ("model.name=nets.py:Squashed", "at most resized or after log_softmax"),
        ("model.name=nets.py:Rescaling", "on the images as they come"),
        ("model.name=nets.py:Peeking", "more than its encoder reads the images"),
        ("model.name=nets.py:Listed", "must call its encoder once.*another name"),
        ("model.name=nets.py:Fixed", "its encoder has nothing to train"),
        ("model.name=nets.py:TwoLayers", "more than its last layer depends on `outputs`"),
        ("model.name=nets.py:Digits", "must be an nn.Conv2d.* linear, a Linear"),
        ("model.name=nets.py:Tokens", r"it returns \[\(2, 4, 256\)\]"),
        ("model.name=nets.py:Maps model.options.depth=2", "unexpected keyword argument 'depth'"),
        ("model.name=nets.py:UNet model.frozen=true", "it takes an encoder"),
        ("model.name=nets.py:UNet model.decoder_width=9", "it does nothing with model.name"),
        ("model.name=nets.py:Maps model.weights=nets.py", "model.weights=.*cannot be read"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cure(settings, message, tiny):
    with pytest.raises(InputError, match=message):
        Planner().plan(load_scenario(tiny, settings.split()))
