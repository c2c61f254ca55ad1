"""A cached data set, read in place through memory maps."""

from collections.abc import Mapping

import numpy as np

from fedtap.data.column import Column
from fedtap.provenance import digest


class Split:
    """The samples of one split, by position."""

    def __init__(self, columns: Mapping[str, Column], rows: np.ndarray) -> None:
        index = columns["image"].index
        sizes = np.array(index["sizes"], dtype=np.int64)
        areas = sizes.prod(axis=1)
        self._columns = columns
        self._rows = rows
        self._starts = (areas.cumsum() - areas)[rows]
        self.ids: tuple[str, ...] = tuple(index["ids"][row] for row in rows)
        self.sizes = sizes[rows]
        """Height and width, N×2."""
        self.pictures = np.array(index["pictures"])[rows]
        """A number for each image, which only its copies share."""
        is_uniform, pixels = (sizes == sizes[0]).all(), columns["image"].pixels
        self._stacked = pixels.reshape(-1, *sizes[0], 3) if is_uniform else None

    def __len__(self) -> int:
        return len(self.ids)

    def get(self, field: str, index: int) -> np.ndarray:
        """A read-only view, in the format that `Label` describes."""
        pixels = self._columns[field].pixels
        start, (height, width) = self._starts[index], self.sizes[index]
        return pixels[start : start + height * width].reshape(height, width, *pixels.shape[1:])

    def take(self, indices: np.ndarray) -> np.ndarray | list[np.ndarray]:
        """These images: as one array if all of the data set's have one size."""
        if self._stacked is None:
            return [self.get("image", index) for index in indices]
        return self._stacked[self._rows[indices]]

    def dominant(self, field: str) -> np.ndarray:
        """Each image's most frequent class other than 0 and `IGNORE`, or −1 if it has none."""
        classes = self._columns[field].index["dominant"]
        if classes[0] is None:
            raise ValueError(f"{field} is not a class map")
        return np.array(classes, dtype=np.int64)[self._rows]


class Dataset:
    """`train` never holds a picture of `test`."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        index = columns["image"].index
        ids, pictures, count = index["ids"], index["pictures"], index["train"]
        self.test = Split(columns, np.arange(count, len(ids)))
        tested = dict(zip(pictures[count:], self.test.ids, strict=True))
        self.dropped = {ids[r]: tested[pictures[r]] for r in range(count) if pictures[r] in tested}
        """The samples left out of `train`, each with its copy in `test`."""
        self.train = Split(columns, np.flatnonzero([s not in self.dropped for s in ids[:count]]))
        self.contents = {field: column.index["digest"] for field, column in columns.items()}
        self.fingerprint = digest(self.train.ids + self.test.ids, len(self.train), self.contents)
        """Depends on the ids and the decoded content alone."""
        self.key = "+".join(sorted(column.name for column in columns.values()))
        """Names these files in this node's cache, for `cache.reopen`."""
