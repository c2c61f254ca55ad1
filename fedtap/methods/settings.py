"""The keys that every method has. Checking them does not wait for torch."""

from fedtap.optimisers.settings import ServerSettings
from fedtap.settings import Settings


class MethodSettings(Settings):
    name: str = "fedtap"

    @classmethod
    def _hint(cls, unknown: str) -> str:
        is_server = unknown in ServerSettings.model_fields
        return f"Did you mean server.{unknown}?" if is_server else super()._hint(unknown)
