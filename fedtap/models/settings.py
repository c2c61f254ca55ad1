"""The `model` settings."""

from pydantic import PositiveInt

from fedtap.settings import Settings

SMALL = "small"
LENETS = {"lenet": 3, "lenet-grey": 1}
"""With the channels that each reads."""
BUILT_IN = (SMALL, *LENETS)
"""Every other encoder is timm's."""


class EncoderSettings(Settings):
    encoder: str = SMALL
    pretrained: bool = True
    """Whether a timm encoder starts from its published weights."""

    @property
    def has_weights(self) -> bool:
        return self.pretrained and self.encoder not in BUILT_IN

    def idle(self) -> dict[str, str]:
        reason = f"it does nothing for the encoder `{self.encoder}`, which has no published weights"
        return {"pretrained": reason} if self.encoder in BUILT_IN else {}


class ModelSettings(EncoderSettings):
    decoder_width: PositiveInt = 16
    """Channels of the decoder's finest stage; coarser stages double them, up to eight times."""
    embedding_width: PositiveInt = 64
