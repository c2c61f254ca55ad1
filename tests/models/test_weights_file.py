import re
import shutil

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.models._hub import save_for_hf

import fedtap
from fedtap.errors import InputError
from fedtap.models.initial import initial_network, weights_fingerprint
from fedtap.models.settings import ModelSettings

SWIN = "swin_tiny_patch4_window7_224"
SHORT = ["rounds=1", "tasks={sal: active}", "method.name=local", "data.size=[32, 32]"]


def as_microsoft_saves_it(state):
    """There, a stage ends with the downsampling with which timm's next one begins."""

    def earlier(match):
        return f"layers.{int(match[1]) - 1}.downsample"

    names = (re.sub(r"layers\.(\d)\.downsample", earlier, name) for name in state)
    return {
        name.replace("head.fc", "head"): t for name, t in zip(names, state.values(), strict=True)
    }


@pytest.mark.parametrize(
    ("name", "classes", "form"),
    [
        ("resnet18", 7, lambda state: {"state_dict": {f"module.{n}": t for n, t in state.items()}}),
        ("test_vit", 0, dict),
        (SWIN, 0, lambda state: {f"backbone.{n}": t for n, t in state.items()}),
        (SWIN, 150, lambda state: {"model": as_microsoft_saves_it(state)}),
    ],
)
@torch.no_grad()
def test_every_weight_comes_from_the_file_at_any_size(name, classes, form, tmp_path):
    source = timm.create_model(name, num_classes=classes)
    for parameter in source.parameters():
        parameter.add_(0.01 * torch.randn_like(parameter))
    torch.save(form(source.state_dict()), tmp_path / "own.pth")
    settings = ModelSettings(encoder=name, weights=tmp_path / "own.pth")
    network = initial_network(settings, (40, 72), 0, 0, 1, 1).eval()
    stored = {parameter.flatten()[:4].numpy().tobytes() for parameter in source.parameters()}
    assert all(p.flatten()[:4].numpy().tobytes() in stored for p in network.encoder.parameters())
    assert network(torch.randn(1, 3, 50, 70)).prediction.shape == (1, 1, 50, 70)


@pytest.mark.parametrize(
    ("stored", "message"),
    [("resnet34", "layers that the model lacks"), ("resnet10t", "it lacks conv1.weight")],
)
def test_another_models_file_is_refused(stored, message, tmp_path):
    save_file(timm.create_model(stored).state_dict(), tmp_path / "other.safetensors")
    settings = ModelSettings(encoder="resnet18", weights=tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=message):
        weights_fingerprint(settings, (32, 32), dense=True)


def test_new_weights_make_a_new_run_and_a_saved_model_needs_no_file(run_tiny, tmp_path):
    file, ids = tmp_path / "own.safetensors", []
    for _ in range(2):
        save_file(timm.create_model("test_resnet").state_dict(), file)
        settings = ["model.encoder=test_resnet", f"model.weights={file}"]
        ids.append(run_tiny(*SHORT, *settings, out=tmp_path).runs.run_id[0])
    file.unlink()
    assert ids[0] != ids[1]
    model = fedtap.load_model(tmp_path / f"models/{ids[0]}/client-0.safetensors")
    assert model([np.zeros((9, 9, 3), np.uint8)]).isfinite().all()


def test_a_swin_in_a_folder_takes_any_size_and_its_saved_model_needs_no_folder(run_tiny, tmp_path):
    shape = {"embed_dim": 12, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1]}
    swin, folder = timm.create_model(SWIN, **shape), tmp_path / "swin"
    save_for_hf(swin, folder, model_args=shape, safe_serialization=True)
    id = run_tiny(*SHORT, f"model.encoder=local-dir:{folder}", out=tmp_path).runs.run_id[0]
    shutil.rmtree(folder)
    model = fedtap.load_model(tmp_path / f"models/{id}/client-0.safetensors")
    assert model([np.zeros((70, 90, 3), np.uint8)]).shape == (1, 2, 70, 90)
