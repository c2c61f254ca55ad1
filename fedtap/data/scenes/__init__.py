"""The embedded synthetic data set: ray-cast rooms with exact labels for all six tasks."""

from fedtap.data.scenes.source import Scenes

__all__ = ["Scenes"]
