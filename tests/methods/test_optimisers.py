"""`server.optimizer` and `train.optimizer` under every method, against numbers worked out here."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fedtap
from fedtap.optimisers.settings import ServerSettings

approx = pytest.approx
WHITEN = {"optimizer": "whiten", "spectral_power": 0, "encoder_gain": False}


def first_step(name, update):
    """At each optimiser's defaults, but for a rate of 2 under `momentum`."""
    square = {"adam": 0.99e-6, "yogi": 1e-6}.get(name, 0) + 0.01 * update**2 * (
        np.sign(update**2 - 1e-6) if name == "yogi" else 1
    )
    return 2 * update if name == "momentum" else 0.01 * 0.1 * update / (np.sqrt(square) + 1e-3)


def assert_whitened(weights, part, update, step):
    """Each matrix keeps its length, and its singular values become equal but for the floor."""
    for before, after in zip(
        *(weights.matrices(part, torch.tensor(v)) for v in (update, step)), strict=True
    ):
        u, s, vt = np.linalg.svd(before.double().numpy(), full_matrices=False)
        even = s / np.sqrt(s**2 + 1e-4 * s[0] ** 2 + 1e-30)
        expected = u * even @ vt * np.linalg.norm(s) / (np.linalg.norm(even) or 1)
        assert np.linalg.norm(after.numpy() - expected) <= 0.01 * np.linalg.norm(expected) + 1e-6


def test_each_server_optimiser_acts_on_the_methods_own_step(method, by_hand):
    run = by_hand(method)
    present = (0, 1) if "/" in method else (0, 2, 3)
    run.play(*present)
    if not run.server.shares:
        pytest.skip("it has no server")
    part = run.server.shares[0]

    def step(**settings):
        federation = replace(run.server.federation, server=ServerSettings(**settings))
        server = type(run.server)(run.server.options, federation)
        server.prepare()
        server.open_round(1, present, present)
        server.arrived, server.last_weights = run.uploads, run.server.last_weights
        torch.manual_seed(0)
        download, start = server.aggregate(1, run.uploads).get(0, {}), server.initial[part]
        own = start + run.uploads[0][part]
        return download.get(f"{part}.step", download.get(part, own) - start).numpy()

    plain = step()
    assert np.abs(plain).max() > 1e-4
    smooth = abs(abs(plain) - 1e-3) > 1e-6  # Yogi jumps at τ, and rounding picks the side
    for name in ("momentum", "adam", "yogi"):
        found = step(optimizer=name, lr=2 if name == "momentum" else None)[smooth]
        np.testing.assert_allclose(found, first_step(name, plain[smooth].astype(float)), atol=2e-6)
    assert_whitened(run.server.initial, part, plain, step(**WHITEN))


@pytest.mark.parametrize("name", ["momentum", "adam", "yogi", "whiten"])
def test_a_local_client_is_its_own_server(name, by_hand):
    def step(*settings):
        run = by_hand("local", *settings)
        weights = run.clients[0].learner.weights
        start = weights["decoder"].clone()
        run.play(0)
        return weights, (weights["decoder"] - start).numpy()

    own = {"momentum": ["server.lr=2"], "whiten": ["server.spectral_power=0"]}.get(name, [])
    (weights, plain), (_, found) = step(), step(f"server.optimizer={name}", *own)
    if name == "whiten":
        assert_whitened(weights, "decoder", plain, found)
    else:
        np.testing.assert_allclose(found, first_step(name, plain.astype(float)), atol=2e-6)


@pytest.mark.parametrize(
    ("settings", "moves"),
    [("whiten", True), ("whiten server.private=false", False), ("adam", False)],
)
def test_only_whitening_reaches_the_private_parts_of_a_federation(settings, moves, by_hand):
    runs = (
        by_hand("fedavg-encoder"),
        by_hand("fedavg-encoder", *f"server.optimizer={settings}".split()),
    )
    for run in runs:
        run.play(0, 2)
    assert torch.equal(*(run.clients[0].learner.weights["decoder"] for run in runs)) != moves


def test_central_training_takes_every_optimiser(run_tiny):
    settings = [
        f"server.optimizer={name}" for name in ("plain", "momentum", "adam", "yogi", "whiten")
    ]
    settings += ["train.optimizer=sgd", "train.reset_optimizer=true", "train.schedule=constant"]
    settings += ["train.epochs=1 data.partition=dirichlet"]
    runs = [run_tiny("method.name=central", "rounds=3", *own.split()).runs for own in settings]
    assert len({run.score.item() for run in runs}) == len(settings)


def test_every_method_trains_with_plain_sgd(method, by_hand):
    """A first step is linear in the rate, and plain SGD leaves no state behind."""

    def step(rate):
        settings = "train.schedule=constant", "train.epochs=1", "train.batch_size=64"
        run = by_hand(method, "train.optimizer=sgd", f"train.lr={rate}", *settings)
        run.open(0)
        learner = run.clients[0].learner
        part = next(iter(run.method.shares), "decoder")
        start = learner.weights[part].clone()
        run.clients[0].train()
        assert not any(learner.moments.values())
        return learner.weights[part] - start

    small, large = step(0.1), step(0.3)
    assert small.abs().max() > 0 and (large - 3 * small).norm() < 0.01 * large.norm()


@pytest.mark.parametrize(
    ("name", "reset", "steps"),
    [("fedvit", "null", 2), ("fedvit", "true", 0), ("fedta", "null", 0), ("fedta", "false", 2)],
)
def test_moments_last_unless_they_are_reset(name, reset, steps, by_hand):
    run = by_hand(f"stages/{name}", f"train.reset_optimizer={reset}", "train.batch_size=64")
    run.play(0)
    run.play(0)
    assert {state["steps"].item() for state in run.clients[0].learner.moments.values()} | {0} == {
        0,
        steps,
    }


def test_epochs_pass_over_a_clients_own_images_and_weight_its_update(by_hand):
    run = by_hand("fedavg-encoder", "train.epochs=2", "data.partition=dirichlet", "data.alpha=0.3")
    start = run.server.initial["encoder"]
    run.play(0, 2)
    sizes = []
    for id in (0, 2):
        own = run.problem.shard(run.problem.members[id]).indices
        first, second = np.split(np.concatenate(run.clients[id].loader.orders()), 2)
        assert sorted(first) == sorted(second) == sorted(own) and list(first) != list(second)
        assert sum(len(batch.target) for batch in run.clients[id].batches()) == 2 * len(own)
        sizes.append(len(own))
    assert sizes[0] != sizes[1] and [upload.weight for upload in run.uploads.values()] == sizes
    mean = (sizes[0] * run.uploads[0]["encoder"] + sizes[1] * run.uploads[2]["encoder"]) / sum(
        sizes
    )
    torch.testing.assert_close(run.clients[0].learner.weights["encoder"], start + mean)


def test_fedavgm_with_sgd_takes_settings_alone(by_hand):
    """Against torch's optimisers: SGD on each client, and SGD with momentum on minus their mean."""
    settings = "train.optimizer=sgd", "train.momentum=0.5", "train.reset_optimizer=true"
    run = by_hand("fedavg", *settings, "train.schedule=constant", "server.optimizer=momentum")
    networks = {id: run.problem.network(run.problem.members[id].task) for id in (0, 2)}

    def shared(network):
        return [*network.encoder.parameters(), *network.decoder.parameters()]

    common = [weight.detach().clone() for weight in shared(networks[0])]
    server = torch.optim.SGD(common, lr=1, momentum=0.9)
    for _ in range(3):
        run.play(0, 2)
        for id, network in networks.items():
            for weight, value in zip(shared(network), common, strict=True):
                weight.data.copy_(value)
            task = run.clients[id].learner.task
            sgd = torch.optim.SGD(network.parameters(), lr=0.008, momentum=0.5, weight_decay=1e-4)
            for images, target in run.clients[id].batches():
                sgd.zero_grad()
                (task.options.weight * task.loss(network(images).prediction, target)).backward()
                sgd.step()
        for value, one, other in zip(common, *map(shared, networks.values()), strict=True):
            value.grad = (value - (one + other) / 2).detach()
        server.step()
    torch.testing.assert_close(shared(run.clients[0].learner.network), common, atol=2e-4, rtol=0)


PLUG_INS = """
import torch
from fedtap.methods.fedavg import FedAvgEncoder
from fedtap.methods.vectors import mean

class Deaf(FedAvgEncoder):
    def aggregate(self, round, uploads):
        step = mean([upload["encoder"] for upload in uploads.values()])
        return {client: {"encoder.step": step} for client in uploads}

class Forgetful(FedAvgEncoder):
    def aggregate(self, round, uploads):
        return super().aggregate(round, uploads) if round > 99 else {}

class Clipping(FedAvgEncoder):
    @torch.no_grad()
    def aggregate(self, round, uploads):
        clipped = {c: {"encoder": u["encoder"].clamp(-9, 9)} for c, u in uploads.items()}
        return super().aggregate(round, clipped)

class InPlace(FedAvgEncoder):
    def aggregate(self, round, uploads):
        step = self.optimise("encoder", self.average("encoder", uploads))
        self.state["encoder"]["all"] += step
        return {client: {"encoder.step": step} for client in uploads}

class Meddling(FedAvgEncoder):
    def train(self, client):
        client.start["encoder"].zero_()
        return 0.0
"""


def test_a_plug_in_gets_the_server_optimiser_or_is_refused(run_tiny, tmp_path, assert_identical):
    (file := tmp_path / "mine.py").write_text(PLUG_INS)
    settings = "server.optimizer=adam", "train.epochs=1", "data.partition=dirichlet", "rounds=3"
    with pytest.raises(fedtap.InputError, match=r"server.optimizer=adam: Deaf .* self.optimise"):
        run_tiny(f"method.name={file}:Deaf", *settings)
    with pytest.raises(fedtap.RunError, match=r"never called self.optimise"):
        run_tiny(f"method.name={file}:Forgetful", *settings)
    with pytest.raises(fedtap.RunError, match=r"changes client.start"):
        run_tiny(f"method.name={file}:Meddling")
    with pytest.raises(fedtap.InputError, match="Local has nothing else to whiten"):
        run_tiny("method.name=local", "server.optimizer=whiten", "server.private=false")
    expected = run_tiny("method.name=fedavg-encoder", *settings)
    for name in ("Clipping", "InPlace"):
        assert_identical(run_tiny(f"method.name={file}:{name}", *settings), expected)
