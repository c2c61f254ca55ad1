"""What training and scoring need to know about a task."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from pydantic import Field
from torch import Tensor

from fedtap.settings import Settings
from fedtap.tasks.label import IGNORE, Label


class Meter(Protocol):
    """Accumulates counts over a whole split; nothing is averaged per image."""

    def update(self, prediction: Tensor, target: Tensor) -> None:
        """Add a batch of whole, unpadded images of one size."""

    def compute(self) -> dict[str, float]:
        """The metrics by name, and under `score` the one that enters the average."""


class Task(ABC):
    """A prediction is float32 B×`outputs`×H×W.

    A target is a stack of stored label maps (see `Label`): uint8 or float32 B×H×W, or float32
    B×H×W×3 for normals.
    """

    class Options(Settings):
        weight: float = Field(default=1.0, gt=0)
        """Multiplies the loss."""

    metric: ClassVar[str]
    """What `score` is, for table headings."""
    fill: ClassVar[float] = IGNORE
    """The ignored value with which a target is padded."""
    needs_foreground: ClassVar[bool] = False
    """Whether images that hold only class 0 are left out of training and scoring."""

    def __init__(self, label: Label, options: Options | None = None) -> None:
        self.label = label
        self.options = options or self.Options()

    @property
    @abstractmethod
    def outputs(self) -> int:
        """Channels of the prediction."""

    @abstractmethod
    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        """The unweighted mean over the batch's valid pixels; zero, with a gradient, if none."""

    @abstractmethod
    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        """A fresh meter. `thresholds` is the number that odsF tries."""

    def prior(self, labels: Tensor) -> Tensor | None:
        """The `outputs` numbers that best predict all these labelled pixels, N or N×3, at once."""
        return None

    def constant(self, prior: Tensor) -> Tensor:
        """What the constant predictor outputs."""
        return prior

    def adjust(self, target: Tensor, scale: Tensor, flipped: Tensor) -> Tensor:
        """Correct the values of a target whose pixels were already scaled, cropped and flipped.

        `scale` is float32 and `flipped` is bool, one per sample.
        """
        return target
