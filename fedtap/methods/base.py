"""The interface of a federated method."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, final

import numpy as np
import torch
from torch import Tensor

from fedtap.data.curriculum import Curriculum
from fedtap.data.settings import DataSettings
from fedtap.methods.messages import STATISTICS, STEP, Message, Upload, Uploads, weighted_sum
from fedtap.methods.settings import MethodSettings
from fedtap.methods.vectors import combine
from fedtap.models import batch_norm
from fedtap.models.flat import FlatWeights
from fedtap.models.learner import Batch, Learner
from fedtap.models.network import Network, Output, seeded
from fedtap.optimisers import server
from fedtap.optimisers.settings import ServerSettings, TrainSettings
from fedtap.tasks.base import Task

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone


@dataclass(frozen=True)
class Federation:
    """What a method may know about the run."""

    seed: int
    rounds: int
    tasks: Mapping[str, Task]
    client_tasks: Sequence[str]
    """The name of each client's task, by client id."""
    network: Callable[[str], Network]
    """Builds a task's initial network."""
    size: tuple[int, int] = DataSettings().size
    """Height and width of the training images."""
    curriculum: Curriculum | None = None
    """In a class-incremental run, each client's classes in each stage."""
    backbone: "Callable[[], Backbone] | None" = None
    """Gives `model.encoder` as a frozen ViT, the same one to all clients of an actor."""
    surrogate: Callable[[Network, np.ndarray], list[Batch]] | None = None
    """The server's images of the classes in a mask, as this network takes them."""
    is_due: Callable[[int, int], bool] = lambda client, round: True
    """Whether a client is meant to take part in a round. One that drops out of it still is."""
    client_of: Callable[[int], int] = lambda id: id
    """A client with several tasks has an id for each. This gives the lowest of them."""
    train: TrainSettings = field(default_factory=TrainSettings)
    server: ServerSettings = field(default_factory=ServerSettings)


class Client(Protocol):
    """What a method may use of a client."""

    id: int
    task_name: str
    round: int
    device: torch.device
    learners: dict[str, Learner]
    """By the names in `Method.tracks`."""
    start: dict[str, Tensor]
    """The shared parts as they were when this round's training began. Clients may share them."""
    memory: dict[str, Tensor]
    """The method's own state on this client. It is checkpointed, and never sent."""

    @property
    def learner(self) -> Learner:
        """The first track, whose parts are shared."""

    @property
    def rate(self) -> float:
        """This round's learning rate."""

    @property
    def steps(self) -> int:
        """How many `batches` there are."""

    def batches(self, epochs: int | None = None) -> Iterator[Batch]:
        """This round's data, or that many passes over it; the same again on every call."""


@dataclass
class Observation:
    """What a method wants recorded about its latest aggregation."""

    prototypes: list[dict[str, Any]] = field(default_factory=list)
    """Rows of the `prototypes` table."""
    embeddings: dict[int, Tensor] = field(default_factory=dict)
    """Each participant's update in the prototypes' space."""


class Method:
    """One instance runs on the server and one in each actor; they share nothing but messages.

    A round calls `open_round` and `receive`, then `train` and `upload`, then `aggregate` and
    `receive`. Whatever must outlast a round lives in `state` on the server and in
    `client.memory` on a client.
    """

    class Options(MethodSettings):
        """A method adds its own keys under `method` by extending this."""

    shares: tuple[str, ...] = ()
    """The parts of the network that leave a client. All others are private."""
    reports: ClassVar[tuple[str, ...]] = ()
    """The names of anything else that a client uploads."""
    shares_statistics: bool = False
    """Whether the batch-norm statistics that training changes travel with the shared parts."""
    tracks: ClassVar[tuple[str, ...]] = ("main",)
    """The networks that a client trains. The first is exchanged and the last is scored."""
    resets_optimizer: ClassVar[bool] = False
    """What `train.reset_optimizer` is if it is unset."""
    needs: ClassVar[str | None] = None
    """`stages`, `one stage` or `label maps`, if it cannot do without them."""
    pooled: ClassVar[bool] = False
    """Whether, instead of all this, clients pool their data and train one model together."""

    def __init__(self, options: Any, federation: Federation) -> None:
        self.options = options
        self.federation = federation
        self.state: dict[str, Any] = {}
        """Tensors, numbers and text, in lists and dicts."""
        self.observation = Observation()
        self.server_moments: dict[str, dict[str, Tensor]] = {}
        """The state of the server's optimiser, by part and owner."""
        self.arrived: Mapping[int, Upload] = {}
        """During `aggregate`, the uploads as they came."""
        self.last_weights: dict[int, float] = {}
        """Of each client's latest upload, since a method may keep those for later rounds."""

    def check(self) -> None:
        """Raise an `InputError` if this run cannot work. Called before Ray starts."""

    def downloads(self) -> dict[str, str]:
        """A hash of each pretrained model that the method fetches by name, for the run's id."""
        return {}

    # On the server

    @cached_property
    def initial(self) -> FlatWeights:
        """The first client's initial weights. Only the heads differ between clients."""
        return FlatWeights(self.initial_network(self.federation.client_tasks[0]))

    def prepare(self) -> None:
        """Fill `state` before the first round."""

    def welcome(self, client: int) -> Message:
        """What a client downloads when it joins or returns. This must not change `state`."""
        return {}

    def open_round(
        self, round: int, participants: Sequence[int], arrivals: Sequence[int]
    ) -> dict[int, Message]:
        """Downloads before training. `arrivals` did not take part in the round before."""
        return {client: self.welcome(client) for client in arrivals}

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        """Turn the participants' uploads, at least one and in client order, into downloads."""
        return {}

    def data_shares(self, uploads: Uploads) -> list[float]:
        """Each of these clients' part of the images that they trained on.

        One that is there with several of its tasks counts once.
        """
        clients = list(map(self.federation.client_of, uploads))
        tasks = Counter(clients)
        weights = [
            self.last_weights.get(id, 1) / tasks[c] for id, c in zip(uploads, clients, strict=True)
        ]
        return np.divide(weights, sum(weights)).tolist()

    def average(self, name: str, uploads: Uploads) -> Tensor:
        """The mean of the tensor of this name in these uploads, by their weights."""
        return weighted_sum(self.data_shares(uploads), list(uploads.values()), name)

    def average_statistics(self, part: str, uploads: Uploads) -> Message:
        """The download that gives a part these clients' mean batch-norm statistics, if any."""
        sent = {
            c: u.statistics[part]
            for c, u in self.arrived.items()
            if c in uploads and part in u.statistics
        }
        return (
            {part + STATISTICS: combine(self.data_shares(sent), [*sent.values()])} if sent else {}
        )

    @final
    def optimise(
        self, part: str, update: Tensor, owner: object = None, clients: Sequence[int] = ()
    ) -> Tensor:
        """The step that `server.optimizer` makes of a part's merged update.

        If there are several copies of the part, say whose this is: each `owner` has its own
        momentum. If the update is merged from only some `clients`, name them.
        """
        ids = [id for id in clients or self.arrived if id in self.arrived]
        lengths = [*{self.federation.client_of(id): self.arrived[id].length for id in ids}.values()]
        moments = self.server_moments.setdefault(f"{part} of {owner}", {})
        return server.step(self.federation.server, update, moments, self.initial, part, lengths)

    @final
    def retire(self, part: str, owner: object) -> None:
        """Drop the optimiser's state for a copy of a part that no longer exists."""
        self.server_moments.pop(f"{part} of {owner}", None)

    # On a client

    def build(self, task: str) -> Network:
        """A task's initial network. Extend it here: each child becomes a part."""
        return self.federation.network(task)

    @final
    def initial_network(self, task: str) -> Network:
        """`build`, with the same random numbers for every client."""
        with seeded(self.federation.seed, "build"):
            return self.build(task)

    def receive(self, client: Client, message: Message) -> None:
        """`PART` replaces that part, `PART.step` moves it, and the rest goes to `memory`."""
        weights = client.learner.weights
        for name, value in message.items():
            part = name.removesuffix(STEP)
            if name in weights.parts:
                weights[name].copy_(value)
            elif part in weights.parts:
                start = client.start.get(part, weights[part]).to(weights.vector.device)
                torch.add(start, value.to(start.device), out=weights[part])
            elif name.endswith(STATISTICS):
                module = client.learner.network.get_submodule(name.removesuffix(STATISTICS))
                batch_norm.load_statistics(module, value)
            else:
                client.memory[name] = value.to(client.device, copy=True)

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor | None:
        """What is added to the task loss in each step."""
        return None

    def train(self, client: Client) -> float:
        """One round of local training; returns the scored network's mean task loss."""
        return client.learner.fit(client.batches(), client.rate, partial(self.penalty, client))

    def upload(self, client: Client) -> Message:
        """Each shared part's update ΔW: trained minus round-start weights (FedTAP's Eq. 1)."""
        return {part: client.learner.weights[part] - client.start[part] for part in self.shares}
