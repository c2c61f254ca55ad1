"""The `train` and `server` settings."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fedtap.settings import BadKey, Chance, Settings, Share

SERVER_KEYS = {
    "momentum": ("momentum", "adam", "yogi"),
    **dict.fromkeys(("beta2", "tau"), ("adam", "yogi")),
    **dict.fromkeys(("spectral_power", "encoder_gain", "private"), ("whiten",)),
}
"""The optimisers that read each key."""


class TrainSettings(Settings):
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: PositiveFloat = 1e-4
    momentum: Chance = 0.0
    weight_decay: NonNegativeFloat = 1e-4
    reset_optimizer: bool | None = None
    """Whether the optimiser starts afresh in each round; as the method's authors do if unset."""
    schedule: Literal["cosine", "constant"] = "cosine"
    clock: Literal["global", "client"] = "global"
    """Whether the learning rate follows the run's rounds or each client's own."""
    batch_size: PositiveInt = 4
    epochs: PositiveInt | None = None
    """Passes over a client's own images in each round."""
    samples_per_round: PositiveInt | None = None
    """Without `epochs`, for every client; an equal share of the training images if unset."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @model_validator(mode="after")
    def _leaves_some_weight(self) -> Self:
        if self.weight_decay >= max(1, 1 / self.lr):
            reason = f"at train.lr={self.lr}, each step would erase the weights. Lower it"
            raise BadKey("weight_decay", self.weight_decay, reason)
        return self

    def idle(self) -> dict[str, str]:
        is_sgd = self.optimizer == "sgd"
        return (
            self.idle_if("optimizer", not is_sgd, "momentum")
            | self.idle_if("momentum", is_sgd and not self.momentum, "reset_optimizer")
            | self.idle_if("schedule", self.schedule == "constant", "clock")
            | self.idle_if("epochs", bool(self.epochs), "samples_per_round")
        )


class ServerSettings(Settings):
    optimizer: Literal["plain", "momentum", "adam", "yogi", "whiten"] = "plain"
    lr: PositiveFloat | None = None
    momentum: Chance = 0.9
    """β of `momentum`, and β₁ of `adam` and `yogi`."""
    beta2: Chance = 0.99
    tau: PositiveFloat = 1e-3
    spectral_power: Share = 0.3
    """Each step's singular values are raised to this; 1 leaves them."""
    encoder_gain: bool = True
    """Whether the encoder's step is made as long as a typical update."""
    private: bool = True
    """Whether clients whiten the round's step of the parts that they do not share."""
    average_heads: bool = False
    """Whether the clients of a task have one head in common, whatever the method."""

    @property
    def rate(self) -> float:
        return self.lr or (0.01 if self.optimizer in SERVER_KEYS["tau"] else 1)

    @property
    def acts(self) -> bool:
        return self.optimizer != "plain" or self.rate != 1

    @property
    def gains(self) -> bool:
        return self.optimizer == "whiten" and self.encoder_gain

    def acts_privately(self, shares: Sequence[str]) -> bool:
        """Whether it treats a client's own steps. One that shares nothing is its own server."""
        return self.private if self.optimizer == "whiten" else self.acts and not shares

    def idle(self) -> dict[str, str]:
        unread = (key for key, readers in SERVER_KEYS.items() if self.optimizer not in readers)
        return self.idle_if("optimizer", True, *unread)

    def unset_means(self, scenario: Any) -> dict[str, Any]:
        return {"lr": ServerSettings(optimizer=self.optimizer).rate}
