"""Each method's keys, apart from its code so that checking them does not wait for torch."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fedtap.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
COARSEST = 4
"""The side of the smallest map in a generator of synthetic images."""


class MethodSettings(Settings):
    name: str = "fedtap"

    def idle_if(self, cause: str, holds: bool, *keys: str) -> dict[str, str]:
        """For `idle`: these keys, if the value of the key `cause` leaves them nothing to do."""
        reason = f"it does nothing with method.{cause}={str(getattr(self, cause)).lower()}"
        return dict.fromkeys(keys if holds else (), reason)


CentralSettings = LocalSettings = FedAvgEncoderSettings = MethodSettings


class FedAvgSettings(MethodSettings):
    decoder: Literal["across-tasks", "per-task"] = "across-tasks"


class FedProxSettings(FedAvgSettings):
    mu: NonNegativeFloat = 0.001


class DittoSettings(MethodSettings):
    strength: NonNegativeFloat = 0.001
    """λ, in (λ/2)‖v − e⁰‖²."""


class MOCHASettings(MethodSettings):
    strength: NonNegativeFloat = 0.01
    """λ times the number of participants."""
    ridge: PositiveFloat = 0.001
    """ε, as a share of the offsets' mean squared length."""


class MaTFLSettings(MethodSettings):
    groups: PositiveInt = 2
    """K."""


class FedHCA2Settings(MethodSettings):
    c: NonNegativeFloat = 0.4
    """How far U may turn from the mean update."""
    alpha: Share = 0.1
    beta: Share = 0.1
    hyper_lr: NonNegativeFloat = 0.01


class LANDERSettings(MethodSettings):
    text_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    radius: PositiveFloat = 0.015
    bounding_weight: NonNegativeFloat = 5.0
    replay_weight: NonNegativeFloat = 1.0
    temperature: PositiveFloat = 2.0
    images: PositiveInt = 256
    image_size: PositiveInt = 128
    """Of synthetic images, or `data.size` where that is smaller."""
    generator_batch: PositiveInt = 32
    generator_steps: PositiveInt = 40
    warm_up_batches: NonNegativeInt = 2


class FedTASettings(MethodSettings):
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
