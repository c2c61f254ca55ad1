"""Clients take turns in one network, and what a plug-in does in one turn reaches no other."""

import pytest

PLUG_INS = """
import torch
from fedtap.methods.base import Method
from fedtap.methods.fedavg import FedAvgEncoder

class Mode(Method):
    def train(self, client):
        found = client.learner.network.training
        client.learner.network.eval()
        return float(found)

class LateBuffer(Method):
    def build(self, task):
        network = super().build(task)
        network.register_buffer("mine", None)
        return network

    def train(self, client):
        if client.learner.network.mine is None:
            client.memory["id"] = client.learner.network.mine = torch.tensor(client.id + 1.0)
        return float(10 * client.memory["id"] + client.learner.network.mine)

class Delayed(Method):
    shares = ("encoder",)

    def open_round(self, round, participants, arrivals):
        step = torch.ones_like(self.initial["encoder"])
        return {client: {"encoder.step": step} for client in participants}

    def train(self, client):
        return round(float(client.learner.weights["encoder"].mean()))

class Stale(Method):
    def aggregate(self, round, uploads):
        self.state |= {client: {"id": torch.tensor([float(client)])} for client in uploads}
        return {client: {"mean": self.average("id", self.state)} for client in uploads}

    def train(self, client):
        return float(client.memory.get("mean", 0))

class Halved(FedAvgEncoder):
    reports = ("half",)

    def upload(self, client):
        return {"half": super().upload(client)["encoder"] / 2}

    def merge(self, round, part, uploads):
        return 2 * self.average("half", uploads)
"""


@pytest.fixture
def losses(run_tiny, tmp_path):
    (file := tmp_path / "mine.py").write_text(PLUG_INS)

    def run(name, *settings):
        method = f"method.name={name}" if name.islower() else f"method.name={file}:{name}"
        two = "tasks={sal: active}", "clients_per_task=2", "rounds=3"
        return run_tiny(method, *two, *settings).metrics.query("metric == 'loss'").value.tolist()

    return run


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Mode", [1] * 6), ("LateBuffer", [11, 22] * 3), ("Delayed", [1, 1, 2, 2, 3, 3])],
)
def test_a_client_finds_the_network_as_its_own(name, expected, losses):
    assert losses(name) == expected


def test_an_upload_from_an_earlier_round_keeps_its_weight(losses):
    assert losses("Stale", "tasks.sal.clients.1.presence=[[1, 1]]") == [0, 0, 0.5, 0.5]


def test_the_encoders_gain_does_not_depend_on_what_an_upload_is_called(losses):
    whiten = "server.optimizer=whiten"
    assert losses("Halved", whiten) == losses("fedavg-encoder", whiten)
