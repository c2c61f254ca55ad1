"""Finds or builds a source's packed copy in the user's cache directory.

Each field is one file, `v2-<options>-<field>-<version>.column`, so runs with different tasks share
what they have in common. A file gets that name only once it is complete.
"""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path

from fedtap.data import splits, stamps
from fedtap.data.column import Column, last_checked, remove_unless_open
from fedtap.data.conform import IMAGE
from fedtap.data.dataset import Dataset
from fedtap.data.packing import Progress, digests, pack
from fedtap.data.source import Source
from fedtap.errors import InputError, suggest
from fedtap.tasks.label import Label

KEEP_UNUSED_SECONDS = 30 * 24 * 3600

_FORMAT = "v2"
"""Change it with the locks or the layout: releases that share a folder must not share names."""
_STEM = "-".join([_FORMAT, *3 * ["[0-9a-f]" * 12]])


def directory() -> Path:
    return Path(os.environ.get("FEDTAP_CACHE") or user_cache_path("fedtap")).expanduser()


def prepare(source: Source, fields: Sequence[str], progress: Progress | None = None) -> Dataset:
    """Open `image` and these fields, first decoding any that are missing, outdated or damaged."""
    labels = _labels(source, fields)
    train, test = splits.checked_ids(source)
    progress = progress or (lambda *_: None)
    if not source.lists_files:  # It does not say what it reads, so only reading tells.
        files = digests(source, [*train, *test], labels, progress)
    else:
        files = {field: stamps.of_files(source, [*train, *test], field) for field in labels}
    common = stamps.digest(stamps.of_code(source), train, test, files["image"])
    paths = {}
    for field, label in labels.items():
        version = stamps.digest(common, files[field], repr(label))
        paths[field] = directory() / f"{_slot(source, field)}-{version}.column"

    columns = _open(paths)
    with suppress(OSError):  # A folder that cannot be listed is reported below.
        _sweep(current=paths.values())
    if len(columns) < len(paths):
        with _building(paths["image"]):
            columns |= _open({f: path for f, path in paths.items() if f not in columns})
            drafts = {f: p.with_suffix(".draft") for f, p in paths.items() if f not in columns}
            try:
                if drafts:
                    pack(source, train, test, labels, drafts, progress)
                for field, draft in drafts.items():
                    columns[field] = Column(draft.replace(paths[field]))
            finally:
                for draft in drafts.values():
                    draft.unlink(missing_ok=True)
    dataset = Dataset(columns)
    splits.check_content(source, dataset, labels)
    return dataset


def reopen(source: Source, fields: Sequence[str], key: str) -> Dataset:
    """Open the entry that `key` names, without a look at the source's files, or else `prepare`.

    In the second case the files may differ from those behind `key`: compare the fingerprints.
    """
    stems = {_slot_of(stem): stem for stem in key.split("+")}
    slots = {field: _slot(source, field) for field in _labels(source, fields)}
    paths = {f: directory() / f"{stems[s]}.column" for f, s in slots.items() if s in stems}
    columns = _open(paths, trusting=True)
    return Dataset(columns) if len(columns) == len(slots) else prepare(source, fields)


def _labels(source: Source, fields: Sequence[str]) -> dict[str, Label]:
    truths = {label.truth: label for label in source.labels.values() if label.truth}
    offered = {**truths, **source.labels, "image": IMAGE}
    for field in fields:
        if field not in offered:
            raise InputError(f"the data set has no label {field}. {suggest(field, source.labels)}")
    return {field: offered[field] for field in ("image", *fields)}


def _slot(source: Source, field: str) -> str:
    """What all versions of a field's file have in common."""
    return f"{_FORMAT}-{stamps.of_options(source)}-{stamps.digest(field)}"


def _slot_of(stem: str) -> str:
    return stem.rpartition("-")[0]


def _open(paths: Mapping[str, Path], trusting: bool = False) -> dict[str, Column]:
    """The columns that exist and are sound."""
    columns = {}
    for field, path in paths.items():
        with suppress(OSError, ValueError):
            columns[field] = Column(path, trusting)
    return columns


@contextmanager
def _building(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _lock(path):
            yield
    except OSError as error:
        raise InputError(
            f"cannot write the data cache in {directory()}: {error.strerror or error}. "
            "Set FEDTAP_CACHE to a writable folder with enough free space."
        ) from error


def _lock(path: Path) -> BaseFileLock:
    """Lock files cannot be deleted safely, so all data sets share 256 of them."""
    return FileLock(path.with_name(f"fedtap-{path.name[: len(_FORMAT) + 3]}.lock"))


def _sweep(current: Collection[Path]) -> None:
    """Delete dead drafts, other versions of the current files, and files long unused."""
    slots = {_slot_of(path.stem) for path in current}
    for path in [*directory().glob(f"{_STEM}.draft"), *directory().glob(f"{_STEM}.column")]:
        with suppress(OSError):  # Includes the lock's timeout: a builder is at work there.
            superseded = _slot_of(path.stem) in slots and path not in current
            used = max(path.stat().st_mtime, last_checked(path))
            forgotten = time.time() - used > KEEP_UNUSED_SECONDS
            if path.suffix == ".draft" or superseded or forgotten:
                with _lock(path).acquire(blocking=False):
                    remove_unless_open(path)
