"""Ditto (Li et al., 2021): a personal model, held near a global one that is trained beside it."""

from functools import partial

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.proximal import proximal
from fedtap.methods.fedavg import FedAvgEncoder
from fedtap.methods.messages import Message
from fedtap.models.learner import Batch
from fedtap.models.network import Output


class Ditto(FedAvgEncoder):
    """The shared track is `fedavg-encoder`. The personal one is scored, and never leaves."""

    class Options(FedAvgEncoder.Options):
        strength: NonNegativeFloat = 0.001
        """λ, in (λ/2)‖v − e⁰‖²."""

    options: Options
    tracks = ("shared", "personal")

    def receive(self, client: Client, message: Message) -> None:
        super().receive(client, message)
        if "joined" not in client.memory:
            client.memory["joined"] = torch.tensor(True)
            client.learners["personal"].weights["encoder"].copy_(message["encoder"])

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor:
        distance = proximal(client.learners["personal"], "encoder", client.start["encoder"])
        return self.options.strength * distance

    def train(self, client: Client) -> float:
        client.learner.fit(client.batches(), client.rate)
        return client.learners["personal"].fit(
            client.batches(), client.rate, partial(self.penalty, client)
        )
