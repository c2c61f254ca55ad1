"""Models of format 1 still open."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import fedtap
from fedtap.federation import tensor_file
from fedtap.results.store import Store


@pytest.mark.parametrize("kind", ["tiny", "staged"])
def test_a_model_of_format_1_gives_the_same_outputs(kind, request, run_tiny, tmp_path):
    run_tiny("method.name=fedtap", "rounds=4", scenario=request.getfixturevalue(kind), out=tmp_path)
    path = min(tmp_path.glob("models/*/*"))
    weights, metadata = tensor_file.read(Store(path.parent), path.name)
    config = json.loads(metadata["config"])
    del metadata["checksum"], config["server"]
    config["method"] |= {"spectral_power": 0.3, "encoder_gain": True, "kin": None, "recall": 0.5}
    config["method"] |= {"projection": "cumulative", "pools": "shared", "tpl_steps": 10}
    train = config["train"]
    if "stages" in config:
        config["stages"]["epochs"] = train["epochs"]
    kept = ("lr", "weight_decay", "clock", "batch_size", "samples_per_round", "precision")
    config["train"] = {key: train[key] for key in kept}
    metadata |= {"format_version": "1", "config": json.dumps(config)}
    save_file(weights, old := tmp_path / "old.safetensors", metadata)

    images = list(np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8))
    assert torch.equal(fedtap.load_model(old)(images), fedtap.load_model(path)(images))
