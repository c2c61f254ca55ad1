"""The clients that live in one process."""

from typing import Any, Protocol

import torch

from fedtap.federation.blame import blaming
from fedtap.federation.client import Client
from fedtap.federation.plan import Plan
from fedtap.federation.planner import open_plan
from fedtap.federation.pooled import PooledHost
from fedtap.federation.stages.client import StagedClient
from fedtap.models.network import forget_initial_encoder

Arguments = dict[int, tuple[Any, ...]]


class Clients(Protocol):
    """What the round loop talks to: one `Host`, or several in Ray actors."""

    def call(self, action: str, round: int, arguments: Arguments) -> dict[int, Any]:
        """Do `action` on each client named, with its arguments; answers come in the same order."""


class Host:
    """Builds a client when it is first needed, and keeps an absent one off the GPU."""

    def __init__(self, plan: Plan) -> None:
        self._setup = open_plan(plan)
        self._method = self._setup.method()
        self._device = torch.device(plan.device)
        self._resident: dict[int, Client] = {}
        self._parked: dict[int, dict[str, Any]] = {}
        self._building = False

    def call(self, action: str, round: int, arguments: Arguments) -> dict[int, Any]:
        if self._building and arguments.keys() <= self._resident.keys():
            self._building = False
            forget_initial_encoder()
        answers = {}
        for client, values in arguments.items():
            with blaming(self._setup.members[client], round):
                answers[client] = self._do(action, round, client, values)
        return answers

    def _do(self, action: str, round: int, id: int, values: tuple[Any, ...]) -> Any:
        match action:
            case "park":
                self._parked[id] = self._resident.pop(id).state()
                torch.cuda.empty_cache()  # for the other actors on this card
            case "restore":
                (self._parked[id],) = values
            case "state" if id in self._parked:
                return self._parked[id]
            case _:
                client = self._client(id)
                client.round = round
                return getattr(client, action)(*values)
        return None

    def _client(self, id: int) -> Client:
        if id not in self._resident:
            kind: Any = StagedClient if self._setup.curriculum else Client
            client = kind(self._setup.members[id], self._setup, self._method, self._device)
            if id in self._parked:
                client.load_state(self._parked.pop(id))
            self._resident[id], self._building = client, True
        return self._resident[id]


def open_host(plan: Plan) -> Clients:
    return PooledHost(plan) if plan.pooled else Host(plan)
