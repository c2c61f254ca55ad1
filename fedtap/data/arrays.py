"""The base of data sets that keep many small images of one size in each file."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedtap.data.classes import ClassSource
from fedtap.data.files import FileSource, Missing
from fedtap.data.source import SplitName


class Records(NamedTuple):
    path: Path
    images: np.ndarray
    """uint8 N×H×W×3."""
    classes: Sequence[str]


class ArraySource(ClassSource, FileSource):
    """An id ends in the number of its record within the split."""

    class Options(ClassSource.Options, FileSource.Options):
        pass

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._splits: dict[str, list[Records]] = {}

    @abstractmethod
    def records(self, split: str) -> list[Records]:
        """A split's files, in order."""

    def origin(self, split: SplitName) -> str:
        return f"the {split} split in {self.options.root}"

    def has_split(self, split: SplitName) -> bool:
        try:
            return bool(self.records(split))
        except Missing:
            return False

    def listed(self, split: SplitName) -> list[str]:
        self._splits[split] = self.records(split)
        classes = (name for file in self._splits[split] for name in file.classes)
        return [f"{split}/{name}/{record}" for record, name in enumerate(classes)]

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        return [self._find(sample)[0].path]

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        file, record = self._find(sample)
        return {"image": file.images[record]}

    def _find(self, sample: str) -> tuple[Records, int]:
        split, record = sample.partition("/")[0], int(sample.rpartition("/")[2])
        if split not in self._splits:
            self._splits[split] = self.records(split)
        for file in self._splits[split]:
            if record < len(file.images):
                return file, record
            record -= len(file.images)
        raise self.misfit(f"the {split} split has lost its record {sample}.")
