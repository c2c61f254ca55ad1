"""The `model` settings."""

from inspect import signature
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from fedtap.errors import InputError
from fedtap.provenance import plugins
from fedtap.provenance.settings import is_plugin
from fedtap.registry import Registry
from fedtap.settings import BadKey, Settings, UserPath

SMALL = "small"
LENETS = {"lenet": 3, "lenet-grey": 1}
"""With the channels that each reads."""
BUILT_IN = (SMALL, *LENETS)
"""Every other encoder is timm's."""
LOCAL_ENCODER = "local-dir:"
MODELS: Registry[Any] = Registry("model", "torch.nn:Module", {})


class EncoderSettings(Settings):
    encoder: str = SMALL
    pretrained: bool = True
    """Whether a timm encoder starts from its published weights."""
    weights: UserPath | None = None
    """A file of weights to start from instead."""

    @property
    def is_built_in(self) -> bool:
        return self.encoder in BUILT_IN

    @property
    def has_weights(self) -> bool:
        """Whether any may come from elsewhere than the seed."""
        return not self.is_built_in and bool(self.pretrained or self.weights)

    def idle(self) -> dict[str, str]:
        if self.is_built_in:
            reason = f"it does nothing for the built-in encoder `{self.encoder}`"
            return dict.fromkeys(("pretrained", "weights"), reason)
        return self.idle_if("weights", bool(self.weights), "pretrained")

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


class ModelSettings(EncoderSettings):
    name: str | None = None
    """A module of the user's, in place of `encoder`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The arguments of its constructor."""
    frozen: bool = False
    """Whether the encoder stays fixed, behind an adapter that is trained."""
    adapter_width: PositiveInt = 128
    zoom: float = Field(default=1, ge=0.25, le=16)
    """By how much images are enlarged for a frozen encoder."""
    decoder_width: PositiveInt = 16
    """Channels of the decoder's finest stage; coarser stages double them, up to eight times."""
    decoder_norm: Literal["instance", "layer", "none"] = "layer"
    embedding_width: PositiveInt = 64
    head_start: Literal["prior", "random"] = "prior"
    """Whether a head's bias starts as the best constant prediction."""

    __hash__ = EncoderSettings.__hash__

    @property
    def module(self) -> Any:
        """The user's class, if there is one."""
        return MODELS[self.name] if self.name else None

    @property
    def is_whole(self) -> bool:
        """Whether that class is a whole network, and not an encoder."""
        return bool(self.name) and "outputs" in signature(self.module).parameters

    @property
    def is_built_in(self) -> bool:
        return not self.name and super().is_built_in

    @property
    def has_weights(self) -> bool:
        return bool(self.name) or super().has_weights

    @property
    def key(self) -> str:
        """The setting that chose the encoder, for messages."""
        return f"model.name={self.name}" if self.name else f"model.encoder={self.encoder}"

    def idle(self) -> dict[str, str]:
        found = self.idle_if("frozen", not self.frozen, "adapter_width", "zoom")
        if not self.name:
            return found | super().idle() | {"options": "it does nothing without model.name"}
        own = ("decoder_width", "decoder_norm", "embedding_width") if self.is_whole else ()
        reason = f"it does nothing with {self.key}"
        return found | dict.fromkeys(("encoder", "pretrained", *own), reason)

    @field_validator("name")
    @classmethod
    def _importable(cls, name: str | None) -> str | None:
        if name is None:
            return None
        if not is_plugin(name):
            raise ValueError("write FILE.py:Class. For one of timm's models, set model.encoder")
        try:
            plugins.refresh()
            MODELS[name]
        except InputError as error:
            raise ValueError(error) from None
        return name

    @model_validator(mode="after")
    def _can_be_frozen(self) -> Self:
        if self.frozen and self.is_whole:
            reason = "it takes an encoder, and no whole network. Name that in model.name"
            raise BadKey("frozen", "true", reason)
        return self
