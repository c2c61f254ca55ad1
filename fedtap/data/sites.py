"""A data set whose samples belong to sites: the root's folders, or the values in a table."""

import csv
import unicodedata
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedtap.data.files import FileSource, sample_id
from fedtap.data.source import Source, SplitName
from fedtap.errors import InputError, suggest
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


class SiteFolders(Sites):
    """Each folder in the root is laid out as a whole data set would be."""

    def find_sites(self) -> dict[str, Site]:
        whole: Any = self.whole
        root, sites = whole.options.root, {}
        folders = [path for path in root.glob("*/") if not path.name.startswith((".", "__MACOSX"))]
        if whole.is_root(root) or not folders:
            raise InputError(
                f"data.partition=sites: {root} does not hold a folder for each site. Point "
                "data.root at one that does, or name a table of the samples' sites in data.sites."
            )
        for folder in folders:
            source, name = (
                type(whole)(whole.options.model_copy(update={"root": folder})),
                _nfc(folder.name),
            )
            samples: dict[str, Sequence[str]] = {
                s: source.listed(s) if source.has_split(s) else [] for s in ("train", "test")
            }
            if name == COMMON and samples["train"]:
                raise InputError(f"{folder} is for test images alone. Give a site another name.")
            if not samples["test" if name == COMMON else "train"]:
                raise InputError(
                    f"the site {folder} has no {'test' if name == COMMON else 'training'} images. "
                    f"Add some, or move it out of data.root. A site holds: {whole.layout}"
                )
            sites[name] = Site(source, samples)
        return sites


class SiteTable(Sites):
    """A CSV file with the samples in its first column. A test sample without a site is common."""

    def find_sites(self) -> dict[str, Site]:
        listed, path = self._read(), self.options.sites
        samples: dict[str, dict[str, list[str]]] = {}
        for split in ("train", "test"):
            for sample in self.whole.ids(split):
                keys = sample_id(sample), sample_id(sample).partition("/")[2]
                name = next((listed[key] for key in keys if key in listed), "") or COMMON
                if name == COMMON and split == "train":
                    raise InputError(f"{path} gives no site for {sample}. Add a row for it.")
                samples.setdefault(name, {"train": [], "test": []})[split].append(sample)
        for name in set(listed.values()) - {"", COMMON}:
            if not samples.get(name, {}).get("train"):
                raise InputError(
                    f"{path}: the site {name} has no training images. Check its rows' spelling."
                )
        return {name: Site(self.whole, own) for name, own in samples.items()}

    def _read(self) -> dict[str, str]:
        path, column = self.options.sites, self.options.site_column
        assert path
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"data.sites={path}: {error}. It must be a CSV file in UTF-8."
            ) from error
        lines = [line for line in lines if line.strip()] or [""]
        delimiter = max(",;\t", key=lines[0].count)  # spreadsheets write all three
        header, *rows = (
            [_nfc(cell.strip()) for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        )
        columns = [name.lower() for name in header]
        if column.lower() not in columns[1:]:
            raise InputError(
                f"data.site_column={column}: the first row of {path} must name the samples' "
                f"column and then this one. {suggest(column, header[1:])}"
            )
        listed: dict[str, str] = {}
        for row in filter(any, rows):
            sample, name = (
                sample_id(row[0]),
                [*row, *[""] * len(header)][columns.index(column.lower(), 1)],
            )
            if "/" in name:
                raise InputError(f"{path}: the site {name} has a slash in its name. Rename it.")
            if listed.setdefault(sample, name) != name:
                raise InputError(f"{path} gives {sample} two sites. Keep one row for it.")
        return listed


def with_sites(source: Source) -> Sites:
    if source.options.sites:
        return SiteTable(source)
    if not isinstance(source, FileSource):
        raise InputError(
            f"data.partition=sites: {source.options.name} has no folders. "
            "Name a table of the samples' sites in data.sites."
        )
    return SiteFolders(source)


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _unlabelled(kind: str, size: tuple[int, ...]) -> np.ndarray:
    if kind in ("depth", "normals"):
        return np.zeros((*size, 3) if kind == "normals" else size, np.float32)
    return np.full(size, IGNORE, np.uint8)
