"""Flower's simulation engine and its FedAvg, with one CPU per client actor.

All of a process's trials run in one simulation, so that Ray and the actors start only once.
"""

import time
from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from benchmarks.peers import flower_client
from benchmarks.peers.client import Trial, weights_of
from benchmarks.peers.outcome import Outcome, Values
from benchmarks.peers.served import Served
from fedtap.members import Member


class Timeline(FedAvg):
    """Picks clients by the scenario. They score in the message that trains them."""

    def __init__(self, trial: Trial, nodes: list[int]) -> None:
        super().__init__()
        self.values: Values = {}
        self._trial, self._nodes = trial, nodes
        self._served = None if trial.is_averaged else Served(trial)

    def configure_train(self, round: int, arrays: ArrayRecord, *_: object) -> list[Message]:
        return self._messages(MessageType.TRAIN, self._trial.present(round), round, arrays)

    def configure_evaluate(self, round: int, arrays: ArrayRecord, *_: object) -> list[Message]:
        return self._messages(MessageType.EVALUATE, self._trial.revisited(round), round, arrays)

    def aggregate_train(self, round: int, replies: Iterable[Message]) -> tuple:
        self._collect(replies)
        if not self._served:
            return super().aggregate_train(round, replies)
        members = {self._nodes[member.id]: member for member in self._trial.present(round)}
        for reply in replies:
            weights = reply.content["arrays"].to_torch_state_dict()
            self._served.upload(members[reply.metadata.src_node_id], weights)
        self._served.aggregate(round)
        return None, None

    def aggregate_evaluate(self, round: int, replies: Iterable[Message]) -> None:
        self._collect(replies)
        self._trial.announce(round)

    def _messages(
        self, kind: str, members: list[Member], round: int, arrays: ArrayRecord
    ) -> list[Message]:
        about = {"file": str(self._trial.file), "trial": self._trial.name, "round": round}
        return [
            Message(
                RecordDict(
                    {
                        "arrays": ArrayRecord(self._served.download(m)) if self._served else arrays,
                        "config": ConfigRecord(about | {"client": m.id}),
                    }
                ),
                dst_node_id=self._nodes[m.id],
                message_type=kind,
            )
            for m in members
        ]

    def _collect(self, replies: Iterable[Message]) -> None:
        for reply in replies:
            if reply.has_error():
                raise RuntimeError(reply.error.reason)
            self.values.update(reply.content["values"])


def run(trials: list[Trial], cores: int) -> Outcome:
    server, clients = ServerApp(), trials[0].scenario.clients
    outcome: Outcome = {}

    @server.main()
    def main(grid: Grid, context: Context) -> None:
        while len(nodes := sorted(grid.get_node_ids())) < clients:
            time.sleep(0.05)
        for trial in trials:
            strategy = Timeline(trial, nodes)
            strategy.start(grid, ArrayRecord(weights_of(trial.shared())), trial.scenario.rounds)
            outcome[trial.name] = strategy.values

    backend = {
        "init_args": {"address": "local", "num_cpus": cores},
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
    }
    run_simulation(server, flower_client.app, clients, backend_config=backend)
    return outcome
