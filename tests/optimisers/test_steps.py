import pytest
import torch
from torch import nn

from fedtap import InputError
from fedtap.config.layers import load_scenario
from fedtap.models.flat import FlatWeights
from fedtap.optimisers import client, server
from fedtap.optimisers.settings import ServerSettings, TrainSettings

ADAPTIVE = {"lr": 2, "momentum": 0.5, "beta2": 0.75, "tau": 1}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [3, -1]),
        ({"lr": 0.5}, [1.5, -0.5]),
        ({"optimizer": "momentum", "momentum": 0.5}, [3, 0.5]),
        # m is 1.5 and then 0.25. From τ² = 1, v becomes ¾·1 + ¼·9 = 3 and then ¾·3 + ¼·1 = 2.5.
        ({"optimizer": "adam", **ADAPTIVE}, [3 / (3**0.5 + 1), 0.5 / (2.5**0.5 + 1)]),
        # Here v moves by ¼Δ² toward Δ²: to 1 + 2.25, and then to 3.25 − 0.25.
        ({"optimizer": "yogi", **ADAPTIVE}, [3 / (3.25**0.5 + 1), 0.5 / (3**0.5 + 1)]),
    ],
)
def test_two_server_steps_by_hand(settings, expected):
    state, updates = {}, torch.tensor([[3.0], [-1]])
    steps = [server.step(ServerSettings(**settings), u, state, None, "encoder") for u in updates]
    assert torch.cat(steps).tolist() == pytest.approx(expected)
    assert updates.tolist() == [[3], [-1]]


def test_whitening_lengthens_the_encoders_step_alone():
    """The singular values 16 and 9 become 4 and 3, at the former length or at twice that."""
    parts = {part: nn.Linear(2, 2, bias=False) for part in ("encoder", "decoder")}
    weights, update = FlatWeights(nn.ModuleDict(parts)), torch.tensor([16.0, 0, 0, 9])
    settings, lengths = ServerSettings(optimizer="whiten", spectral_power=0.5), [2 * 337**0.5] * 9
    for part, length in (("encoder", 2 * 337**0.5), ("decoder", 337**0.5)):
        step = server.step(settings, update, {}, weights, part, lengths)
        assert (5 * step / length).tolist() == pytest.approx([4, 0, 0, 3], rel=1e-3)


@pytest.mark.parametrize(
    ("updates", "gain"),
    [
        (torch.eye(6), 6**0.5),
        (torch.eye(6)[[0, 0, 0, 0, 1, 1]], 3 / 5**0.5),  # their mean is √5/3 long
        (torch.ones(6, 6), 1),
        (torch.tensor([[1, 1e-4], [-1, 1e-4]]), 2**0.5),  # no more than orthogonal ones gain
    ],
)
def test_the_gain_makes_a_mean_as_long_as_an_update(updates, gain):
    assert server.gain(updates.mean(0), updates.norm(dim=1).tolist()) == pytest.approx(gain)


@pytest.mark.parametrize(
    ("name", "options"),
    [("AdamW", {}), ("SGD", {}), ("SGD", {"momentum": 0.9})],
)
def test_a_clients_optimiser_is_torchs(name, options):
    start, *gradients = torch.randn(5, 20, generator=torch.Generator().manual_seed(0))
    ours, theirs, state = start.clone(), start.clone(), {}
    train = TrainSettings(optimizer=name.lower(), weight_decay=0.1, **options)
    optimiser = getattr(torch.optim, name)([theirs], lr=0.05, weight_decay=0.1, **options)
    for gradient in gradients:
        theirs.grad = gradient.clone()
        optimiser.step()
        client.step(train, ours, gradient, state, 0.05)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("method.spectral_power=1", "Did you mean server.spectral_power"),
        (
            "server.spectral_power=1",
            "server.spectral_power=1: it does nothing with optimizer=plain",
        ),
        ("server.optimizer=momentum server.tau=1", "server.tau=1: it does nothing"),
        ("train.momentum=0.9", "train.momentum=0.9: it does nothing with optimizer=adamw"),
        ("train.epochs=1 train.samples_per_round=8", "samples_per_round=8: it does nothing"),
        ("server.optimizer=adamw", "Did you mean adam"),
    ],
)
def test_a_key_that_cannot_act_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        load_scenario("quick", overrides.split())
