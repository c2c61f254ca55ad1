import pytest
import timm
import torch
from torch.utils.flop_counter import FlopCounterMode

from fedtap.models import linear


@pytest.mark.parametrize("helps", [True, False])
def test_a_transformer_computes_and_counts_the_same_with_convolved_layers(helps, monkeypatch):
    monkeypatch.setattr(linear, "mkl_holds_back", lambda: helps)
    torch.manual_seed(0)
    model, images = timm.create_model("test_vit", img_size=64), torch.randn(8, 3, 64, 64)
    assert linear.FEWEST_ROWS <= 8 * 17, "the blocks have 17 tokens an image"

    def outcome(wanted):
        with linear.fast_linear_layers(wanted), FlopCounterMode(display=False) as counter:
            output = model(images)
            gradients = torch.autograd.grad(output.square().mean(), list(model.parameters()))
        convolved = counter.get_flop_counts()["Global"][torch.ops.aten.convolution]
        return convolved, counter.get_total_flops(), output, gradients

    (more, *fast), (fewer, *plain) = outcome(True), outcome(False)
    assert (more > fewer) == helps
    torch.testing.assert_close(fast, plain)
