"""The keys of each class-incremental method."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fedtap.methods.settings import COARSEST, MethodSettings
from fedtap.settings import BadKey

FedAvgSettings = FedNovaSettings = MethodSettings


class FedProxSettings(MethodSettings):
    mu: NonNegativeFloat = 0.001
    """μ, in (μ/2)‖θ − θ⁰‖²."""


class FedLwFSettings(MethodSettings):
    distillation_weight: NonNegativeFloat = 3.0


class ReplayingSettings(MethodSettings):
    noise_width: PositiveInt = 256
    """Channels of the generator's 4×4 input."""
    image_size: int = Field(default=32, ge=COARSEST)
    """Of synthetic images, which are then brought to `data.size`."""


class TARGETSettings(ReplayingSettings):
    distillation_weight: NonNegativeFloat = 25.0
    images: PositiveInt = 8000
    """At most this many go to the clients: the latest."""
    batches: PositiveInt = 32
    generator_batch: int = Field(default=256, ge=2)
    generator_steps: PositiveInt = 10
    """For each batch."""
    warm_up_batches: NonNegativeInt = 20
    """Before the student begins to learn, and the generator to work against it."""
    student_steps: PositiveInt = 400
    """After each further batch."""

    def idle(self) -> dict[str, str]:
        return self.idle_if("batches", self.batches <= self.warm_up_batches, "student_steps")


class MFCLSettings(ReplayingSettings):
    noise_width: PositiveInt = 1000
    generator_batch: int = Field(default=128, ge=2)
    generator_steps: PositiveInt = 100
    """After each stage."""
    replay_batch: int = Field(default=128, ge=2)
    """Synthetic images in each of a client's steps."""
    distillation_weight: NonNegativeFloat = 0.1


class FedViTSettings(MethodSettings):
    head_epochs: PositiveInt | None = None
    """In each round; `stages.epochs` if unset."""
    masked: bool = False
    """Whether the loss sees the current classes alone, as that of the prompt methods does."""


class FedL2PSettings(MethodSettings):
    prompts: PositiveInt = 10
    prompt_length: PositiveInt = 5
    top_k: PositiveInt = 5
    key_weight: NonNegativeFloat = 0.1

    @model_validator(mode="after")
    def _enough_prompts(self) -> Self:
        if self.top_k > self.prompts:
            raise BadKey("top_k", self.top_k, f"it exceeds method.prompts={self.prompts}")
        return self


class FedDualPSettings(MethodSettings):
    prefix_length: PositiveInt = 5
    key_weight: NonNegativeFloat = 1.0


class FusingSettings(MethodSettings):
    prompts: PositiveInt = 10
    """In the input pool."""
    prompt_length: PositiveInt = 10
    key_weight: NonNegativeFloat = 0.1
    fusion_epochs: PositiveInt = 10
    fusion_lr: PositiveFloat = 0.001


class FedMGPSettings(FusingSettings):
    prompts: PositiveInt = 1
    prompt_length: PositiveInt = 15
    prefix_length: PositiveInt = 5
    fusion_epochs: PositiveInt = 5


class FedTASettings(FusingSettings):
    token: Literal["prompts", "class"] = "prompts"
    """Which output is the feature f: the prompts' mean, or the class token."""
    anchors: PositiveInt = 200
    prompt_epochs: PositiveInt | None = None
    anchor_epochs: PositiveInt | None = None
    """Of the two phases of each round; `stages.epochs` if unset."""
    weight_decay: NonNegativeFloat = 0.001
    """Adam's, which is added to the gradient. It stands in for `train.weight_decay`."""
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
