"""The `method` settings that every method has."""

from fedtap.settings import Settings


class MethodSettings(Settings):
    name: str = "fedtap"
