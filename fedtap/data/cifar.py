"""CIFAR-100 (Krizhevsky, 2009) in its official binary release, with the 100 fine classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedtap.data import decode
from fedtap.data.classes import ClassSource
from fedtap.data.files import FileSource
from fedtap.data.source import SplitName
from fedtap.errors import InputError

CLASSES = 100
RECORD = np.dtype([("coarse", "u1"), ("fine", "u1"), ("planes", "u1", (3, 32, 32))])
NAMES = "fine_label_names.txt"
CURE = "Unpack cifar-100-binary.tar.gz again."


class Cifar100(ClassSource, FileSource):
    """An id ends in the number of its record."""

    layout = f"train.bin, test.bin and {NAMES}, from cifar-100-binary.tar.gz."
    landmarks = ("train.bin",)

    class Options(ClassSource.Options, FileSource.Options):
        pass

    options: Options

    def split_list(self, split: str) -> Path:
        return self.options.root / f"{split}.bin"

    def listed(self, split: SplitName) -> list[str]:
        path, names = self.split_list(split), self._names()
        if not path.is_file():
            raise self.misfit(f"{path} is missing.")
        with decode.reading(path):
            size = path.stat().st_size
            if not size or size % RECORD.itemsize:
                raise InputError(
                    f"its {size:,} bytes are not whole records of {RECORD.itemsize:,}, so it is "
                    f"cut short or is not CIFAR-100. {CURE}"
                )
            classes = np.memmap(path, RECORD, "r")["fine"].tolist()
            if max(classes) >= CLASSES:
                raise InputError(f"it holds the class {max(classes)}, so it is damaged. {CURE}")
        return [f"{split}/{names[fine]}/{record}" for record, fine in enumerate(classes)]

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        return [self.split_list(sample.partition("/")[0])]

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        (path,), record = self.files(sample, fields), int(sample.rpartition("/")[2])
        planes = np.fromfile(path, RECORD, 1, offset=record * RECORD.itemsize)["planes"]
        return {"image": planes[0].transpose(1, 2, 0)}

    def _names(self) -> list[str]:
        """Without the list, classes go by their numbers, which sort as the names do."""
        path = self.options.root / NAMES
        if not path.exists():
            return [f"{number:02}" for number in range(CLASSES)]
        with decode.reading(path):
            names = path.read_text("utf-8-sig").split()
            if len(names) != CLASSES or len(set(names)) != CLASSES:
                raise InputError(f"it does not list {CLASSES} different names. {CURE}")
        return names
