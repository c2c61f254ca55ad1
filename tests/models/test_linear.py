from copy import deepcopy

import pytest
import timm
import torch

from fedtap.config.layers import load_scenario
from fedtap.federation import flops
from fedtap.federation.cast import Cast
from fedtap.federation.export import Model
from fedtap.models import linear


@pytest.mark.parametrize("helps", [True, False])
def test_a_transformer_computes_and_counts_the_same_with_convolved_layers(helps, monkeypatch):
    monkeypatch.setattr(linear, "mkl_holds_back", lambda: helps)
    torch.manual_seed(0)
    plain, images = timm.create_model("test_vit", img_size=64), torch.randn(8, 3, 64, 64)
    linear.speed_up_linear_layers(fast := deepcopy(plain))
    assert isinstance(fast.blocks[0].mlp.fc1, linear.ConvolvedLinear) == helps
    assert linear.FEWEST_ROWS <= 8 * 17, "the blocks have 17 tokens an image"

    def outcome(model):
        count = flops.count(lambda: model(images).square().mean().backward())
        return count, model(images), {name: p.grad for name, p in model.named_parameters()}

    torch.testing.assert_close(outcome(fast), outcome(plain))


def test_a_model_for_inference_has_plain_layers(staged, monkeypatch):
    monkeypatch.setattr(linear, "mkl_holds_back", lambda: True)
    scenario = load_scenario(staged)
    assert linear.ConvolvedLinear in map(type, Cast(scenario).backbone().modules())
    kinds = set(map(type, Model(scenario, 0).modules()))
    assert torch.nn.Linear in kinds and linear.ConvolvedLinear not in kinds
