"""FedTA (Yu et al., 2025), as in Algorithm 1 of its supplement."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fedtap.methods.blocks.heads import StageHeads
from fedtap.methods.blocks.pool import KeyValuePool
from fedtap.methods.blocks.prompts import PromptedClassifier, PromptPool
from fedtap.methods.blocks.prototypes import choose, contrastive, no_choices
from fedtap.methods.incremental.base import StagedClient
from fedtap.methods.incremental.fusing import Fusing, task_loss
from fedtap.methods.messages import Message, Uploads
from fedtap.methods.vectors import mean
from fedtap.models.learner import Batch
from fedtap.models.network import Network

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone

HIDDEN, DROPOUT = 512, 0.5


class Enhanced(PromptedClassifier):
    """Input enhancement alone: the head that trains the pool is the one that is scored."""

    def __init__(self, backbone: "Backbone", outputs: int, pool: PromptPool, stages: int) -> None:
        super().__init__(backbone, outputs, pool)
        self.head: StageHeads = StageHeads(self.decoder, stages)

    def classify(self, features: Tensor, stage: int | None = None) -> Tensor:
        return self.head(features, stage)


class Anchored(PromptedClassifier):
    """The scored head reads F = [f; a]: the prompted feature and the anchor that it selects."""

    def __init__(
        self, backbone: "Backbone", outputs: int, pool: PromptPool, stages: int, anchors: int
    ) -> None:
        super().__init__(backbone, outputs, pool)
        width = backbone.width
        self.tail = KeyValuePool(width, torch.randn(anchors, width))
        hidden = nn.Linear(2 * width, HIDDEN), nn.ReLU(), nn.Dropout(DROPOUT)
        self.head: StageHeads = StageHeads(
            nn.Sequential(*hidden, nn.Linear(HIDDEN, outputs)), stages
        )

    def mix(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.tail(features)], dim=1)

    def classify(self, features: Tensor, stage: int | None = None) -> Tensor:
        return self.head(self.mix(features), stage)


class FedTA(Fusing):
    """Only the input pool and each current class's mean F leave a client."""

    class Options(Fusing.Options):
        token: Literal["prompts", "class"] = "prompts"
        """Which output is the feature f: the prompts' mean, or the class token."""
        anchors: PositiveInt = 200
        prompt_epochs: PositiveInt | None = None
        anchor_epochs: PositiveInt | None = None
        """Of the two phases of each round; `train.epochs` if unset."""
        weight_decay: NonNegativeFloat = 0.001
        """Added to the gradient, as Adam's is. `train.weight_decay` comes on top."""
        temperature: PositiveFloat = 0.2
        contrastive_weight: NonNegativeFloat = 1.0
        threshold: float = 0.25
        """A prototype freezes once its mean similarity is this low."""
        freeze_after: PositiveInt | None = None
        """If set, it also freezes after this many rounds of its class."""

        # The paper's ablations
        tail_anchor: bool = True
        sikf: bool = True
        """Selective input knowledge fusion, or else a weighted average of prompts and keys."""
        bgps: bool = True
        """Best global prototype selection, or else the mean of the uploads, never frozen."""

        def idle(self) -> dict[str, str]:
            idle, freezing = self.idle_if, ("threshold", "freeze_after")
            anchoring = "anchors", "anchor_epochs", "temperature", "contrastive_weight", "bgps"
            return (
                idle("sikf", not self.sikf, "fusion_epochs", "fusion_lr")
                | idle("bgps", not self.bgps, *freezing)
                | idle("contrastive_weight", not self.contrastive_weight, "temperature")
                | idle("tail_anchor", not self.tail_anchor, *anchoring, *freezing)
            )

    options: Options
    shares = ("pool",)
    reports = ("classes", "prototypes")

    def check(self) -> None:
        if self.options.sikf:
            super().check()

    def build(self, task: str) -> Network:
        options, curriculum = self.options, self.curriculum
        pool = PromptPool((options.prompts, options.prompt_length, self.backbone.width))
        common = self.backbone, curriculum.outputs, pool, curriculum.settings.count
        network = Anchored(*common, options.anchors) if options.tail_anchor else Enhanced(*common)
        if options.token == "class":
            network.read = slice(1)
        return network

    # On the server

    def prepare(self) -> None:
        super().prepare()
        self.state |= no_choices()

    def welcome(self, client: int) -> Message:
        prototypes = self.state["prototypes"]
        return super().welcome(client) | (_as_message(prototypes) if prototypes else {})

    def merge(self, round: int, part: str, uploads: Uploads) -> Tensor:
        if self.options.sikf:
            return self.fuse(uploads, self.surrogate(round))
        return self.average(part, uploads)

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        super().aggregate(round, uploads)
        if self.options.tail_anchor:
            self._choose_prototypes(uploads)
        return dict.fromkeys(uploads, self.welcome(next(iter(uploads))))

    def _choose_prototypes(self, uploads: Uploads) -> None:
        options, prototypes = self.options, self.state["prototypes"]
        offers: dict[int, list[Tensor]] = {}
        for upload in uploads.values():
            for label, offer in zip(upload["classes"].tolist(), upload["prototypes"], strict=True):
                offers.setdefault(label, []).append(offer)
        if options.bgps:
            choose(self.state, offers, options.threshold, options.freeze_after)
        else:
            prototypes |= {label: mean(offered) for label, offered in offers.items()}

    # On a client

    def train(self, client: Any) -> float:
        loss = self.train_prompts(client, self.options.prompt_epochs, self.options.weight_decay)
        if self.options.tail_anchor:
            loss = self._train_anchors(client)
        client.learner.network.head.keep(client.stage)
        return loss

    def anchor_loss(self, client: StagedClient, batch: Batch) -> tuple[Tensor, Tensor]:
        """CE, and λ₂·L_con + λ₃·(1 − cos(f, key)), on a batch of prompted features."""
        network: Any = client.learner.network
        options, memory, (features, target) = self.options, client.memory, batch
        mixed = network.mix(features)
        with client.learner.autocast():
            logits = network.head(mixed)
        penalty = options.key_weight * network.tail.key_loss(features)
        if "classes" in memory:
            has, own = (target[:, None] == memory["classes"]).nonzero(as_tuple=True)
            if len(has):
                pull = contrastive(mixed[has], memory["prototypes"], own, options.temperature)
                penalty = penalty + options.contrastive_weight * pull
        return task_loss(client, logits, target), penalty

    def upload(self, client: Any) -> Message:
        offers = {key: client.memory.pop(f"own {key}", None) for key in ("classes", "prototypes")}
        return super().upload(client) | (offers if self.options.tail_anchor else {})

    def _train_anchors(self, client: StagedClient) -> float:
        network: Any = client.learner.network

        @torch.no_grad()
        def prompted(images: Any) -> Tensor:
            with client.learner.autocast():
                return network.prompted(images)

        plain = client.features(prompted)
        batches = client.feature_batches(prompted, plain, self.options.anchor_epochs)
        losses, decay = partial(self.anchor_loss, client), self.options.weight_decay
        loss = client.learner.descend(batches, client.rate, losses, ("tail", "head"), decay)
        mixed, labels = network.mix(plain.images).detach(), plain.target
        means = {label: mixed[labels == label].mean(dim=0) for label in labels.unique().tolist()}
        client.memory |= {f"own {key}": value for key, value in _as_message(means).items()}
        return loss


def _as_message(prototypes: dict[int, Tensor]) -> Message:
    return {
        "classes": torch.tensor(list(prototypes)),
        "prototypes": torch.stack(list(prototypes.values())),
    }
