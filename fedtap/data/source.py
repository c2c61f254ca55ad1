"""What a data set must provide. The cache reads each sample through it once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from fedtap.data.settings import DataSettings
from fedtap.tasks.label import Label

SplitName = Literal["train", "test"]


class Source(ABC):
    """A field is `image` (uint8 H×W×3), a key of `labels`, or a label's `truth`.

    Building a source and asking for its labels touches no file.
    """

    needs: ClassVar[str] = "label maps"
    """`label maps`, or `classes` if each image has one."""
    depends_on_size: bool = True
    """Whether `read` looks at `options.size`. If not, one cache entry serves every size."""
    thread_safe: bool = True
    """Whether `read` may run in several threads at once."""
    max_side: int | None = None
    """The cache shrinks samples that have a longer side than this."""

    class Options(DataSettings):
        """A data set adds its own keys under `data` by extending this."""

        copies: Literal["refuse", "drop"] = "refuse"
        """`drop` leaves out each training sample whose picture is also in the test split."""
        resize_labels: bool = False
        """Whether a label of another size is a scaled copy of the whole picture, and no crop."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @property
    @abstractmethod
    def labels(self) -> Mapping[str, Label]:
        """The label maps on offer, by the name of their task."""

    @abstractmethod
    def ids(self, split: SplitName) -> Sequence[str]:
        """The samples of a split, in a fixed order."""

    @abstractmethod
    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        """Decode these fields of one sample."""

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        """The files that `read` would open. The cache is rebuilt when one of them changes.

        Unless this is overridden, every command reads all samples to see whether they changed.
        """
        return ()

    def has(self, sample: str, field: str) -> bool:
        """Whether a sample has a label. Only sites may lack some."""
        return True

    @property
    def lists_files(self) -> bool:
        return type(self).files is not Source.files

    @property
    def readers(self) -> list[type]:
        """The classes whose code decodes it."""
        return [type(self)]

    @property
    def division(self) -> str:
        """How fedtap divided the samples, as a sentence. It is empty if they came in splits."""
        return ""

    def origin(self, split: SplitName) -> str:
        """Where a split's ids come from, for messages."""
        return f"the {split} split of {type(self).__name__}"
