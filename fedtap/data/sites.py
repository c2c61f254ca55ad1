"""A data set whose samples belong to sites."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedtap.data.source import Source, SplitName
from fedtap.errors import InputError
from fedtap.tasks.label import CLASS, IGNORE, Label

COMMON = "common"
"""Not a client: its test images serve every site that has none of its own."""


class Site(NamedTuple):
    source: Source
    samples: Mapping[str, Sequence[str]]
    """By split."""


def site_of(sample: str) -> str:
    return sample.rpartition("/")[2]


class Sites(Source):
    """An id is the one that the site's own source gives, followed by `/<site>`.

    Where a site lacks a label, its samples read as unlabelled throughout.
    """

    def __init__(self, whole: Source) -> None:
        super().__init__(whole.options)
        self.whole, self.max_side = whole, whole.max_side
        self.depends_on_size, self.thread_safe = whole.depends_on_size, whole.thread_safe
        self._has: dict[tuple[str, str, str], bool] = {}

    @abstractmethod
    def find_sites(self) -> dict[str, Site]: ...

    @cached_property
    def sites(self) -> dict[str, Site]:
        return dict(sorted(self.find_sites().items()))

    @property
    def labels(self) -> Mapping[str, Label]:
        return self.whole.labels

    @property
    def lists_files(self) -> bool:
        return self.whole.lists_files

    @property
    def readers(self) -> list[type]:
        return [*self.whole.readers, type(self)]

    @property
    def division(self) -> str:
        return self.whole.division

    def ids(self, split: SplitName) -> Sequence[str]:
        return [f"{s}/{name}" for name, site in self.sites.items() for s in site.samples[split]]

    def origin(self, split: SplitName) -> str:
        return f"the sites' {split} split"

    def sites_with(self, label: str) -> list[str]:
        names = [
            name for name in self.sites if name != COMMON and self.site_has(name, "train", label)
        ]
        if not names:
            raise InputError(
                f"no site has training labels for {label}. Add them, or remove that task."
            )
        return names

    def site_has(self, name: str, split: str, field: str) -> bool:
        """Whether any of a site's samples in a split has this field. Then all of them need it."""
        if (name, split, field) not in self._has:
            site, is_whole = self.sites[name], field in ("image", CLASS)
            found = (is_whole or site.source.has(s, field) for s in site.samples[split])
            self._has[name, split, field] = any(found)
        return self._has[name, split, field]

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        own, _, name = sample.rpartition("/")
        return self.sites[name].source.files(own, self._offered(sample, fields))

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        own, _, name = sample.rpartition("/")
        found = self.sites[name].source.read(own, self._offered(sample, fields))
        for field in set(fields) - found.keys():
            found[field] = _unlabelled(self.labels[field].kind, found["image"].shape[:2])
        return found

    def _offered(self, sample: str, fields: Sequence[str]) -> list[str]:
        split = "test" if sample in self._tested else "train"
        return [field for field in fields if self.site_has(site_of(sample), split, field)]

    @cached_property
    def _tested(self) -> set[str]:
        return set(self.ids("test"))


def _unlabelled(kind: str, size: tuple[int, ...]) -> np.ndarray:
    if kind in ("depth", "normals"):
        return np.zeros((*size, 3) if kind == "normals" else size, np.float32)
    return np.full(size, IGNORE, np.uint8)
