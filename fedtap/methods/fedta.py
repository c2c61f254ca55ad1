"""FedTA (Yu et al., 2025) for dense prediction, with tasks in the role of its classes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self, cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fedtap.errors import InputError
from fedtap.methods.base import Client, Federation
from fedtap.methods.blocks.pool import KeyValuePool
from fedtap.methods.blocks.prototypes import choose, contrastive, no_choices
from fedtap.methods.fedavg import Averaging
from fedtap.methods.messages import Message, Uploads
from fedtap.models.learner import Batch
from fedtap.models.network import Network, Output

NORMS = (nn.modules.batchnorm._BatchNorm, nn.GroupNorm, nn.LayerNorm)
PROTOTYPE = "prototype/"


def patch_embedding(encoder: nn.Module) -> tuple[str, int]:
    """The name and width of the first convolution, or of the norm that directly follows it."""
    for (name, module), (next_name, next_module) in pairwise(encoder.named_modules()):
        if isinstance(module, nn.Conv2d):
            return next_name if isinstance(next_module, NORMS) else name, module.out_channels
    raise InputError("method.name=fedta: model.encoder has no convolution that embeds patches")


def pooled(features: Sequence[Tensor]) -> Tensor:
    """q, the query for tail anchors."""
    return features[-1].detach().float().mean(dim=(2, 3))


class AnchoredNetwork(Network):
    """Adds a vector of `enhancement` to every patch, and one of `tail` to the task embedding."""

    def __init__(self, plain: Network, vectors: int, anchors: int, frozen: bool) -> None:
        super().__init__(plain.encoder, plain.decoder, plain.head, plain.task)
        self._embedding, width = patch_embedding(self.encoder)
        self.enhancement = KeyValuePool(width, torch.zeros(vectors, width))
        condition = self.decoder.embed(self.task).shape[1]
        self.tail = KeyValuePool(self.encoder.channels[-1], torch.randn(anchors, condition))
        self.frozen = frozen
        if frozen:
            self.encoder.requires_grad_(False)
        self.mean_patch = torch.zeros(0, width)
        """The query for `enhancement` of each image in the latest batch."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            self.encoder.eval()
        return self

    def encode(self, images: Tensor) -> list[Tensor]:
        with self.encoder.get_submodule(self._embedding).register_forward_hook(self._enhance):
            return super().encode(images)

    def condition(self, features: Sequence[Tensor]) -> Tensor:
        return super().condition(features) + self.tail(pooled(features))

    def _enhance(self, module: nn.Module, inputs: Any, patches: Tensor) -> Tensor:
        channels_last = isinstance(module, nn.LayerNorm) and "2d" not in type(module).__name__
        axis = -1 if channels_last else 1
        self.mean_patch = patches.detach().movedim(axis, -1).flatten(1, -2).float().mean(dim=1)
        shape = [len(patches)] + [1] * (patches.ndim - 1)
        shape[axis] = -1
        return patches + self.enhancement(self.mean_patch).to(patches.dtype).view(shape)


class FedTA(Averaging):
    """Averages the encoder and the enhancement pool, and selects one prototype per task."""

    class Options(Averaging.Options):
        freeze_encoder: bool = False
        vectors: PositiveInt = 10
        """In the input enhancement pool."""
        anchors: PositiveInt = 100
        temperature: PositiveFloat = 0.2
        contrastive_weight: NonNegativeFloat = 1.0
        key_weight: NonNegativeFloat = 0.1
        threshold: float = 0.25
        """A prototype freezes once its mean similarity is this low."""
        freeze_after: PositiveInt = 4
        """It also freezes after this many rounds of its task."""

        def idle(self) -> dict[str, str]:
            return self.idle_if("contrastive_weight", not self.contrastive_weight, "temperature")

    options: Options
    reports = ("prototype",)
    needs = "label maps"

    def __init__(self, options: Options, federation: Federation) -> None:
        super().__init__(options, federation)
        self.shares = ("enhancement",) if options.freeze_encoder else ("encoder", "enhancement")

    def check(self) -> None:
        patch_embedding(self.federation.network(self.federation.client_tasks[0]).encoder)

    def prepare(self) -> None:
        super().prepare()
        self.state |= no_choices()

    def welcome(self, client: int) -> Message:
        return super().welcome(client) | self._news(client, list(self.state["prototypes"]))

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        downloads = super().aggregate(round, uploads)
        offers: dict[str, list[Tensor]] = {}
        for client, upload in uploads.items():
            if "prototype" in upload:
                offers.setdefault(self.federation.client_tasks[client], []).append(
                    upload["prototype"]
                )
        if not offers:
            return downloads
        choose(self.state, offers, self.options.threshold, self.options.freeze_after)
        return {client: downloads[client] | self._news(client, list(offers)) for client in uploads}

    def _news(self, client: int, tasks: list[str]) -> Message:
        """These tasks' prototypes, and word to stop offering any if the client's own is frozen."""
        news = {PROTOTYPE + task: self.state["prototypes"][task] for task in tasks}
        own = self.federation.client_tasks[client]
        if own in tasks and own in self.state["frozen"]:
            news["frozen"] = torch.tensor(True)
        return news

    def build(self, task: str) -> Network:
        options, plain = self.options, super().build(task)
        return AnchoredNetwork(plain, options.vectors, options.anchors, options.freeze_encoder)

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor:
        options, memory = self.options, client.memory
        network, query = cast(AnchoredNetwork, client.learner.network), pooled(output.features)
        keys = network.enhancement.key_loss(network.mean_patch) + network.tail.key_loss(query)
        loss = options.key_weight * keys

        mixed = torch.cat([F.normalize(query), F.normalize(network.tail(query))], dim=1)  # F
        if "frozen" not in memory:
            memory["mixed"] = torch.cat([memory.get("mixed", mixed[:0]), mixed]).detach()
        known = [task for task in self.federation.tasks if PROTOTYPE + task in memory]
        if client.task_name in known:
            prototypes = torch.stack([memory[PROTOTYPE + task] for task in known])
            own = torch.full((len(mixed),), known.index(client.task_name), device=mixed.device)
            pull = contrastive(mixed, prototypes, own, options.temperature)
            loss = loss + options.contrastive_weight * pull
        return loss

    def upload(self, client: Client) -> Message:
        mixed = client.memory.pop("mixed", None)
        return super().upload(client) | ({} if mixed is None else {"prototype": mixed.mean(dim=0)})
