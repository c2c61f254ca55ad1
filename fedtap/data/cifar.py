"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), in the binary release or the Python one."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from fedtap.data import decode, inert_pickle
from fedtap.data.arrays import ArraySource, Records
from fedtap.errors import InputError

PLANES = (3, 32, 32)


class Cifar(ArraySource):
    classes: ClassVar[int]
    batches: ClassVar[dict[str, list[str]]]
    """Each split's files in the Python release. The binary one adds `.bin`."""
    label_bytes: ClassVar[int]
    """Before a binary record's pixels. The last is the class."""
    names_file: ClassVar[str]
    pickled: ClassVar[tuple[str, str, str]]
    """The Python release's file of names, their key in it, and the labels' key in a batch."""

    @property
    def landmarks(self) -> tuple[str, str]:
        return f"{self.batches['train'][0]}.bin", self.batches["train"][0]

    def records(self, split: str) -> list[Records]:
        is_binary, found = (self.options.root / self.landmarks[0]).exists(), []
        names = self._names(is_binary)
        for batch in self.batches[split]:
            if not (path := self.options.root / (batch + ".bin" * is_binary)).is_file():
                raise self.misfit(f"{path} is missing.")
            with decode.reading(path):
                planes, labels = self._binary(path) if is_binary else self._python(path)
                if not 0 <= min(labels) <= max(labels) < self.classes:
                    raise InputError(
                        f"it holds the class {max(labels)}, so it is damaged. {self._cure}"
                    )
            found.append(Records(path, planes.transpose(0, 2, 3, 1), [names[at] for at in labels]))
        return found

    def _binary(self, path: Path) -> tuple[np.ndarray, list[int]]:
        record = np.dtype([("labels", "u1", (self.label_bytes,)), ("planes", "u1", PLANES)])
        if not (size := path.stat().st_size) or size % record.itemsize:
            raise InputError(
                f"its {size:,} bytes are not whole records of {record.itemsize:,}, so it is "
                f"cut short or is not CIFAR-{self.classes}. {self._cure}"
            )
        records = np.fromfile(path, record)
        return records["planes"], records["labels"][:, -1].tolist()

    def _python(self, path: Path) -> tuple[np.ndarray, list[int]]:
        batch = inert_pickle.load(path)
        pixels, labels = inert_pickle.raw_bytes(batch["data"]), list(batch[self.pickled[2]])
        return np.frombuffer(pixels, np.uint8).reshape(len(labels), *PLANES), labels

    def _names(self, is_binary: bool) -> list[str]:
        """Without the list, classes go by their numbers, which sort as the names do."""
        path = self.options.root / (self.names_file if is_binary else self.pickled[0])
        if not path.exists():
            return [f"{number:02}" for number in range(self.classes)]
        with decode.reading(path):
            if is_binary:
                names = path.read_text("utf-8-sig").split()
            else:
                names = list(map(inert_pickle.text, inert_pickle.load(path)[self.pickled[1]]))
            if len(names) != self.classes or len(set(names)) != self.classes:
                raise InputError(f"it does not list {self.classes} different names. {self._cure}")
        return names

    @property
    def _cure(self) -> str:
        return f"Unpack CIFAR-{self.classes}'s archive again."


class Cifar10(Cifar):
    layout = "what cifar-10-binary.tar.gz or cifar-10-python.tar.gz unpacks to."
    classes, label_bytes, names_file = 10, 1, "batches.meta.txt"
    batches: ClassVar = {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]}
    pickled = "batches.meta", "label_names", "labels"


class Cifar100(Cifar):
    """With the 100 fine classes."""

    layout = "what cifar-100-binary.tar.gz or cifar-100-python.tar.gz unpacks to."
    classes, label_bytes, names_file = 100, 2, "fine_label_names.txt"
    batches: ClassVar = {"train": ["train"], "test": ["test"]}
    pickled = "meta", "fine_label_names", "fine_labels"
