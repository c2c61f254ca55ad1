"""What the round loop and the clients ask of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from fedtap.config.scenario import Scenario
from fedtap.data.dataset import Dataset
from fedtap.errors import InputError
from fedtap.members import Member
from fedtap.methods.base import Federation, Method
from fedtap.models.learner import Batch, Predictor
from fedtap.models.linear import fast_linear_layers
from fedtap.models.network import Network
from fedtap.problems.profile import Profile
from fedtap.schedule import Schedule
from fedtap.tasks import TASKS
from fedtap.tasks.base import Task
from fedtap.tasks.label import Label

Metrics = dict[str, float]


class Loader(Protocol):
    """A client's training data in one round. It is the same under every method."""

    @property
    def samples(self) -> int:
        """How many images stand behind the client's update."""

    def orders(self, epochs: int | None = None) -> list[np.ndarray]:
        """The images of each batch."""

    def batches(self, epochs: int | None = None) -> Iterator[Batch]: ...

    def shorten(self) -> float:
        """Get ready for counting FLOPs. Returns how many times more a real round does."""


class Scoring(NamedTuple):
    """The occasion of a score."""

    round: int
    """The last one that the client has trained in."""
    final: bool
    aggregated: bool = True
    """Whether the client has downloaded that round's result."""


class Problem(ABC):
    """Every process of a run builds its own, and all come out the same."""

    dataset: Dataset
    """Set from outside, once the `fields` are cached. Networks and methods need no data."""
    class_names: tuple[str, ...] = ()
    """Of a classifier's outputs."""
    scores_undrawn = True
    """Whether a client can be scored in a round for which it was not drawn."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.schedule = scenario, Schedule(scenario)
        self.members = self.schedule.members
        self.tasks = {name: self._task(name) for name in scenario.tasks}
        self.splits = ("holdout", "test") if scenario.data.holdout else ("test",)

    def method(self) -> Method:
        return self.scenario.method_class(self.scenario.method, self.federation())

    def federation(self) -> Federation:
        scenario = self.scenario
        return Federation(
            scenario.seed,
            scenario.rounds,
            self.tasks,
            [member.task for member in self.members],
            self.network,
            scenario.data.size,
            is_due=lambda client, round: self.members[client].is_due(round),
            client_of=lambda id: self.members[id].client,
            train=scenario.train,
            server=scenario.server,
        )

    def computing(self) -> AbstractContextManager:
        """Networks run inside this."""
        return fast_linear_layers(not self.scenario.model.is_built_in)

    def stage(self, round: int) -> int:
        """A run's score gives each stage, and each task within it, the same weight."""
        return 0

    def label(self, task: str) -> Label:
        return self.scenario.source.labels[self.scenario.label_of(task)]

    def _task(self, name: str) -> Task:
        settings, label = self.scenario.tasks[name], self.label(name)
        kind = settings.kind or label.kind
        if kind in TASKS.bundled and kind != label.kind:
            raise InputError(f"tasks.{name}.kind={kind}: its label is of kind {label.kind}")
        try:
            task = TASKS[kind]
        except InputError as error:
            raise InputError(f"tasks.{name}.kind={kind}: {error}") from None
        try:
            weight = {"weight": settings.weight} if settings.weight else {}
            return task(label, task.Options.parse({**settings.options, **weight}))
        except InputError as error:
            raise InputError(f"tasks.{name}.options.{error}") from None

    # Before training

    @property
    def fields(self) -> list[str]:
        """What it reads of the data set, beside the images."""
        return []

    @abstractmethod
    def check(self) -> None:
        """Raise an `InputError` unless every client has images to train on and be scored on."""

    def describe(self) -> str:
        """What `fedtap plan` says below the timeline."""
        return ""

    @abstractmethod
    def describe_data(self) -> str:
        """How the data is divided, from the samples' ids alone."""

    @property
    @abstractmethod
    def profile_key(self) -> object:
        """All the settings that `profile` depends on."""

    @abstractmethod
    def profile(self, largest: Sequence[int] = (0, 0)) -> Profile:
        """`largest` is the greatest height and width among the images that will be scored."""

    # On a client

    @abstractmethod
    def network(self, task: str) -> Network:
        """A task's initial network."""

    @abstractmethod
    def loader(self, member: Member, round: int, predictor: Predictor) -> Loader: ...

    def weight(self, member: Member, loader: Loader) -> int:
        """Of the client's upload in a mean."""
        return loader.samples

    def begin_round(self, member: Member, round: int, network: Any) -> None:  # noqa: B027
        """Tell a network what it must know before the round's training."""

    @abstractmethod
    def score(self, member: Member, predictor: Predictor, split: str, when: Scoring) -> Metrics: ...

    def score_constant(self, member: Member, device: torch.device) -> Metrics:
        """Of one output for all this client's test images, where the problem defines one."""
        return {}

    def scored_on(self, member: Member) -> Hashable:
        """Clients with the same answer are scored on the same images, in the same way."""
        return member.id

    @abstractmethod
    def predict(self, network: Any, images: list[np.ndarray]) -> Tensor:
        """A saved model's output for users' images."""

    # On the server

    @abstractmethod
    def scoring(self, member: Member, round: int, aggregated: bool) -> Scoring | None:
        """Whether and how a participant is scored at this point of a round."""

    def last_round(self, member: Member) -> int:
        """The one that gives a client its final model."""
        return member.last

    def derive(self, metrics: Metrics, earlier: Callable[[str], list[float]]) -> Metrics:
        """Further metrics, which set these against the client's `earlier` values of others."""
        return {}
