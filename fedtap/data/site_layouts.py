"""The ways to say which site a sample belongs to: a folder for each, a pattern, or a table."""

import csv
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from fedtap.data.files import FileSource, is_litter, sample_id
from fedtap.data.folder import Folder
from fedtap.data.sites import COMMON, Site, Sites
from fedtap.data.source import Source
from fedtap.errors import InputError


class SiteFolders(Sites):
    """Each folder in the root is laid out as a whole data set would be."""

    def find_sites(self) -> dict[str, Site]:
        whole: Any = self.whole
        root, sites = whole.options.root, {}
        folders = [path for path in root.glob("*/") if not is_litter(path.name)]
        if whole.is_root(root) or not folders:
            raise InputError(
                f"data.partition=sites: {root} does not hold a folder for each site. Point "
                "data.root at one that does, or name a table of the samples' sites in data.sites."
                + " Or write {site} in data.images."
                * isinstance(whole, Folder)
            )
        for folder in folders:
            source, name = (
                type(whole)(whole.options.model_copy(update={"root": folder})),
                _nfc(folder.name),
            )
            samples: dict[str, Sequence[str]] = {
                s: source.listed(s) if source.has_split(s) else [] for s in ("train", "test")
            }
            sites[name] = _site(name, source, samples, folder, f"A site holds: {whole.layout}")
        return sites

    @property
    def division(self) -> str:
        return max(site.source.division for site in self.sites.values())


class SitePattern(Sites):
    """`{site}` in the photos' pattern gives each sample's site."""

    whole: Folder

    def find_sites(self) -> dict[str, Site]:
        samples: dict[str, dict[str, list[str]]] = {}
        for split in ("train", "test"):
            for sample in self.whole.ids(split):
                own = samples.setdefault(self.whole.site(sample), {"train": [], "test": []})
                own[split].append(sample)
        hint = f"Its photos are those that fit data.images={self.whole.options.images}."
        return {name: _site(name, self.whole, own, name, hint) for name, own in samples.items()}


class SiteTable(Sites):
    """A CSV file with the samples in its first column. A test sample without a site is common."""

    def find_sites(self) -> dict[str, Site]:
        listed, path = self._read(), self.options.sites
        samples: dict[str, dict[str, list[str]]] = {}
        matched: dict[str, str] = {}
        for split in ("train", "test"):
            for sample in self.whole.ids(split):
                keys = sample_id(sample), sample_id(sample).partition("/")[2]
                key = next((key for key in keys if key in listed), None)
                if key is not None and matched.setdefault(key, sample) != sample:
                    raise InputError(
                        f"{path}: {key} could be {matched[key]} or {sample}. Write it in full."
                    )
                name = (key and listed[key]) or COMMON
                if name == COMMON and split == "train":
                    raise InputError(f"{path} gives no site for {sample}. Add a row for it.")
                samples.setdefault(name, {"train": [], "test": []})[split].append(sample)
        if unknown := listed.keys() - matched.keys():
            raise InputError(
                f"{path}: there is no sample {min(unknown)}. Correct or remove its row."
            )
        for name, own in samples.items():
            if name != COMMON and not own["train"]:
                raise InputError(
                    f"{path}: the site {name} has no training images. Check its spelling, or "
                    "leave the site of its test images empty."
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
                f"column and then this one, but it is: {lines[0][:200]}"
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
        spellings: dict[str, str] = {}
        for name in sorted(set(listed.values())):
            if (first := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
                raise InputError(f"{path} has both the sites {first} and {name}. Spell them alike.")
        return listed


def with_sites(source: Source) -> Sites:
    if source.options.sites:
        return SiteTable(source)
    if isinstance(source, Folder) and "{site}" in source.options.images:
        return SitePattern(source)
    if not isinstance(source, FileSource):
        raise InputError(
            f"data.partition=sites: {source.options.name} has no folders. "
            "Name a table of the samples' sites in data.sites."
        )
    return SiteFolders(source)


def _site(
    name: str, source: Source, samples: Mapping[str, Sequence[str]], place: object, hint: str
) -> Site:
    if name == COMMON and source.division:
        samples = {"train": [], "test": sorted([*samples["train"], *samples["test"]])}
    if name == COMMON and samples["train"]:
        raise InputError(f"{place} is for test images alone. Give a site another name.")
    if not samples["test" if name == COMMON else "train"]:
        raise InputError(
            f"the site {place} has no {'test' if name == COMMON else 'training'} images. "
            f"Add some, or move it out of data.root. {hint}"
        )
    return Site(source, samples)


def _nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)
