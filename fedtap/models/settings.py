"""The `model` settings."""

from pydantic import PositiveInt

from fedtap.settings import Settings

SMALL = "small"
"""The built-in encoder. Every other name is timm's."""


class EncoderSettings(Settings):
    encoder: str = SMALL
    pretrained: bool = True
    """Whether a timm encoder starts from its published weights. `small` has none."""

    @property
    def has_weights(self) -> bool:
        return self.pretrained and self.encoder != SMALL

    def idle(self) -> dict[str, str]:
        reason = f"it does nothing for the encoder `{SMALL}`, which has no published weights"
        return {"pretrained": reason} if self.encoder == SMALL else {}


class ModelSettings(EncoderSettings):
    decoder_width: PositiveInt = 16
    """Channels of the decoder's finest stage; coarser stages double them, up to eight times."""
    embedding_width: PositiveInt = 64
