import pytest
import torch
from torch import nn

from fedtap.config.layers import load_scenario
from fedtap.federation.client import Client
from fedtap.federation.planner import Planner
from fedtap.methods import METHODS
from fedtap.methods.base import Federation
from fedtap.methods.messages import Upload


def _names(staged):
    offers = None, "stages" if staged else "label maps"
    return [name for name in METHODS.bundled if any(m.needs in offers for m in METHODS.forms(name))]


DENSE = [name for name in _names(staged=False) if name != "central"]
STAGED = [f"stages/{name}" for name in _names(staged=True)]


def pytest_generate_tests(metafunc):
    """A test with one of these arguments runs for each such federated method."""
    for argument, names in {"method": DENSE + STAGED, "dense": DENSE, "stagewise": STAGED}.items():
        if argument in metafunc.fixturenames:
            metafunc.parametrize(argument, names)


@pytest.fixture(scope="session")
def names():
    return {False: DENSE, True: STAGED}


@pytest.fixture(scope="session")
def thrift():
    """Settings that shrink the costly methods."""
    replay = ["method.images=6", "method.generator_batch=4", "method.generator_steps=2"]
    return {"lander": replay, "fedtap": ["method.d=8"], "fedtap-literal": ["method.d=8"]}


@pytest.fixture(scope="session")
def staged_thrift(thrift):
    """The same for class-incremental scenarios."""
    generator = ["generator_batch=4", "generator_steps=2", "noise_width=4", "image_size=8"]
    keys = {
        "target": [*generator, "batches=2", "warm_up_batches=1", "student_steps=2"],
        "mfcl": [*generator, "replay_batch=4"],
    }
    own = {name: [f"method.{key}" for key in some] for name, some in keys.items()}
    return own | {name: thrift[name] for name in ("fedtap", "fedtap-literal")}


@pytest.fixture(scope="session")
def scenario_of(tiny, thrift, staged, staged_thrift):
    """The tiny scenario with a method and overrides. `stages/NAME` takes the one with stages."""

    def load(name, *overrides):
        kind, _, name = name.rpartition("/")
        path, small = (staged, staged_thrift) if kind else (tiny, thrift)
        return load_scenario(path, [f"method.name={name}", *small.get(name, []), *overrides])

    return load


@pytest.fixture(scope="session")
def toy_server():
    """A prepared method whose encoder is two ones, and whose decoder is two layers of two."""

    def network(task):
        decoder = nn.Sequential(nn.Linear(1, 1), nn.Linear(2, 1, bias=False))
        parts = nn.ModuleDict({"encoder": nn.Linear(1, 1), "decoder": decoder})
        for parameter in parts.parameters():
            nn.init.ones_(parameter)
        return parts

    def make(name, client_tasks, **options):
        federation = Federation(0, 10, dict.fromkeys(client_tasks), client_tasks, network)
        method = METHODS[name](METHODS.options(name)(name=name, **options), federation)
        method.prepare()
        return method

    return make


@pytest.fixture(scope="session")
def uploads():
    """`uploads(encoder=[[1, 0], [0, 1]])` gives the messages of clients 0 and 1."""

    def make(clients=None, **parts):
        rows = zip(*parts.values(), strict=True)
        messages = [dict(zip(parts, map(torch.Tensor, row), strict=True)) for row in rows]
        return dict(zip(clients or range(len(messages)), messages, strict=True))

    return make


class ByHand:
    """A server and the tiny scenario's clients: depth, normals, sal and semseg, or two staged."""

    def __init__(self, problem):
        self.problem, self.server, method = problem, problem.method(), problem.method()
        self.server.prepare()
        self.clients = [
            Client(problem, method, m.task, torch.device("cpu")) for m in problem.members
        ]
        self.method, self.round, self.present = method, 0, []
        self._enter(range(len(self.clients)), 1)

    def open(self, *present):
        self.round += 1
        arrivals = [client for client in present if client not in self.present]
        self.present = present
        self._enter(present, self.round)
        return self._deliver(self.server.open_round(self.round, present, arrivals), False)

    def finish(self):
        self.uploads = {}
        for client in self.present:
            ((_, message, attributes, _),) = self.clients[client].train()
            self.uploads[client] = Upload(message)
            vars(self.uploads[client]).update(attributes)
        self.server.arrived = self.uploads
        self.server.last_weights |= {c: upload.weight for c, upload in self.uploads.items()}
        return self._deliver(self.server.aggregate(self.round, self.uploads), True)

    def play(self, *present):
        """A round; returns what was downloaded before its training."""
        downloads = self.open(*present)
        self.finish()
        return downloads

    def penalty(self, id):
        """The penalty on a client's first batch, and its gradient for each part."""
        client = self.clients[id]
        batch, weights = next(client.batches()), client.scored.weights
        gradient = weights.attach_gradient()
        value = self.method.penalty(client, batch, client.scored.network(batch.images))
        value.backward()
        return value.item(), {part: gradient[where] for part, where in weights.parts.items()}

    def _enter(self, ids, round):
        for id in ids:
            self.clients[id].load(self.problem.members[id], round, self.clients[id].state())

    def _deliver(self, downloads, ends_round):
        for client in self.present:
            self.clients[client].receive(downloads.get(client, {}), ends_round)
        return downloads


@pytest.fixture(scope="session")
def by_hand(scenario_of):
    planner, threads = Planner(), torch.get_num_threads()
    torch.set_num_threads(1)
    yield lambda *settings: ByHand(planner.problem(scenario_of(*settings)))
    torch.set_num_threads(threads)
