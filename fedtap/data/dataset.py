"""A cached data set, read in place through memory maps."""

from collections.abc import Mapping

import numpy as np

from fedtap.data.column import Column
from fedtap.data.stamps import digest


class Split:
    """The samples of one split, by position."""

    def __init__(self, columns: Mapping[str, Column], rows: slice) -> None:
        index = columns["image"].index
        sizes = np.array(index["sizes"], dtype=np.int64)
        areas = sizes.prod(axis=1)
        self._columns = columns
        self._rows = rows
        self._starts = (areas.cumsum() - areas)[rows]
        self.ids: tuple[str, ...] = tuple(index["ids"][rows])
        self.sizes = sizes[rows]
        """Height and width, N×2."""

    def __len__(self) -> int:
        return len(self.ids)

    def get(self, field: str, index: int) -> np.ndarray:
        """A read-only view, in the format that `Label` describes."""
        pixels = self._columns[field].pixels
        start, (height, width) = self._starts[index], self.sizes[index]
        return pixels[start : start + height * width].reshape(height, width, *pixels.shape[1:])

    def dominant(self, field: str) -> np.ndarray:
        """Each image's most frequent class other than 0 and `IGNORE`, or −1 if it has none."""
        classes = self._columns[field].index["dominant"]
        if not classes:
            raise ValueError(f"{field} is not a class map")
        return np.array(classes[self._rows], dtype=np.int64)


class Dataset:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        index = columns["image"].index
        self.train = Split(columns, slice(index["train"]))
        self.test = Split(columns, slice(index["train"], None))
        contents = {field: column.index["digest"] for field, column in columns.items()}
        self.fingerprint = digest(index["ids"], index["train"], contents)
        """Depends on the ids and the decoded content alone."""
        self.key = "+".join(sorted(column.name for column in columns.values()))
        """Names these files in this node's cache, for `cache.reopen`."""
