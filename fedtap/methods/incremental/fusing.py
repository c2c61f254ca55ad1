"""The base of methods that train input prompts first, and whose server distils them into one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from fedtap.errors import InputError
from fedtap.methods.blocks.descent import descend
from fedtap.methods.blocks.prompts import PromptedClassifier
from fedtap.methods.incremental.base import StagedClient, StagedMethod
from fedtap.methods.messages import Message, Uploads
from fedtap.models.classifier import Queried, restrict
from fedtap.models.flat import FlatWeights


def task_loss(client: StagedClient, logits: Tensor, target: Tensor) -> Tensor:
    """Among the client's current classes."""
    network: Any = client.learner.network
    task = client.learner.task
    return task.options.weight * task.loss(restrict(logits, network.current), target)


class Fusing(StagedMethod):
    """Its network is a `PromptedClassifier`, whose `decoder` is the head that trains the pool."""

    class Options(StagedMethod.Options):
        prompts: PositiveInt = 10
        """In the input pool."""
        prompt_length: PositiveInt = 10
        key_weight: NonNegativeFloat = 0.1
        fusion_epochs: PositiveInt = 10
        fusion_lr: PositiveFloat = 0.001

    options: Options
    resets_optimizer = True

    def check(self) -> None:
        if not self.curriculum.settings.surrogate:
            raise InputError(
                f"stages.surrogate=0: the server of {self.options.name} needs images. Raise it."
            )

    def train_prompts(
        self, client: StagedClient, epochs: int | None = None, weight_decay: float = 0
    ) -> float:
        """The pool and the decoder, on CE + 0.1·L_key."""
        network: Any = client.learner.network

        def loss(batch: Any) -> tuple[Tensor, Tensor]:
            with client.learner.autocast():
                logits = network.decoder(network.prompted(batch.images))
            keys = network.pool.key_loss(batch.images.query)
            return task_loss(client, logits, batch.target), self.options.key_weight * keys

        batches = client.batches(epochs)
        return client.learner.descend(batches, client.rate, loss, ("pool", "decoder"), weight_decay)

    def receive(self, client: Any, message: Message) -> None:
        super().receive(client, message)
        client.learner.network.head.keep(client.stage)  # the server's optimiser may have moved it

    def surrogate(self, round: int) -> list[Any]:
        """The server's images of the clients' current classes."""
        assert self.federation.surrogate
        return self.federation.surrogate(self.scratch[0], self.curriculum.current(round))

    def fuse(self, uploads: Uploads, batches: Sequence[Any]) -> Tensor:
        """One client's pool, drawn at random, learns to give the output tokens of the others'.

        Returns how far that is from the global pool.
        """
        start = self.state["pool"]["all"]
        pools = [start + upload["pool"] for upload in uploads.values()]
        student = pools.pop(int(torch.randint(len(pools), ())))
        if not pools:
            return student - start
        network, weights = self.scratch

        def tokens(pool: Tensor, images: Queried) -> Tensor:
            weights["pool"].copy_(pool)
            return network.tokens(images)

        # The mean of the MSEs to several targets has the gradient of the MSE to their mean.
        with torch.no_grad():
            lessons = [
                (images, torch.stack([tokens(pool, images) for pool in pools]).mean(dim=0))
                for images, _ in batches
            ]
        weights["pool"].copy_(student)
        descend(
            network.pool,
            self.passes(lessons),
            lambda lesson: F.mse_loss(network.tokens(lesson[0]), lesson[1]),
            self.options.fusion_lr,
        )
        return weights["pool"] - start

    def passes(self, batches: Sequence[Any]) -> list[Any]:
        """The batches of `fusion_epochs` passes, each in an order of its own."""
        orders = (torch.randperm(len(batches)).tolist() for _ in range(self.options.fusion_epochs))
        return [batches[index] for order in orders for index in order]

    @cached_property
    def scratch(self) -> tuple[PromptedClassifier, FlatWeights]:
        """The server's network, loaded before each use."""
        network = self.fresh_network().eval()
        return network, FlatWeights(network)
