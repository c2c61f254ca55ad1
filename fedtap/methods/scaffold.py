"""SCAFFOLD (Karimireddy et al., 2020): control variates keep clients from drifting apart."""

from collections import Counter
from collections.abc import Iterator

import torch

from fedtap.methods.base import Client
from fedtap.methods.fedavg import FedAvg
from fedtap.methods.messages import Message, Uploads
from fedtap.models.learner import Batch

CONTROL, OWN = ".control", ".own_control"
"""The endings of the server's c, and of the client's c_i."""


class Scaffold(FedAvg):
    """The correction −η(c − c_i) follows each step of the optimiser, and stays out of its momentum.

    Under plain SGD that is the same as adding c − c_i to the gradient.
    """

    reports = ("encoder" + CONTROL, "decoder" + CONTROL)

    def prepare(self) -> None:
        super().prepare()
        clients = range(len(self.federation.client_tasks))
        self.state["clients"] = {}
        for part in self.shares:
            sizes = self.state["clients"][part] = dict(
                Counter(self.group(c, part) for c in clients)
            )
            self.state[part + CONTROL] = {g: torch.zeros_like(self.initial[part]) for g in sizes}

    def welcome(self, client: int) -> Message:
        controls = {
            p + CONTROL: self.state[p + CONTROL][self.group(client, p)] for p in self.shares
        }
        return super().welcome(client) | controls

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        """c gains the sum of the changes to the c_i, over the number of all clients."""
        super().aggregate(round, uploads)
        for part in self.shares:
            controls = {group: c.clone() for group, c in self.state[part + CONTROL].items()}
            for client, upload in uploads.items():
                group = self.group(client, part)
                controls[group].add_(
                    upload[part + CONTROL], alpha=1 / self.state["clients"][part][group]
                )
            self.state[part + CONTROL] = controls
        return {client: self.welcome(client) for client in uploads}

    def train(self, client: Client) -> float:
        memory, weights = client.memory, client.learner.weights
        drifts = [
            (
                weights[p],
                memory[p + CONTROL] - memory.setdefault(p + OWN, torch.zeros_like(weights[p])),
            )
            for p in self.shares
        ]

        def corrected() -> Iterator[Batch]:
            for batch in client.batches():
                yield batch
                for values, drift in drifts:
                    values.sub_(drift, alpha=client.rate)

        return client.learner.fit(corrected(), client.rate)

    def upload(self, client: Client) -> Message:
        """c_i changes by (x − y_i)/(K·η) − c."""
        message = super().upload(client)
        for part in self.shares:
            change = -message[part] / (client.steps * client.rate) - client.memory.pop(
                part + CONTROL
            )
            client.memory[part + OWN] += change
            message[part + CONTROL] = change
        return message
