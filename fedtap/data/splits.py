"""Refuses splits whose scores would mean nothing: empty, overlapping, or with a constant label."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fedtap.data.conform import describe
from fedtap.data.dataset import Dataset, Split
from fedtap.data.source import Source, SplitName
from fedtap.errors import InputError
from fedtap.tasks.label import IGNORE, Label

_NAMES: tuple[SplitName, ...] = ("train", "test")


def checked_ids(source: Source) -> tuple[list[str], list[str]]:
    train, test = splits = [list(source.ids(split)) for split in _NAMES]
    for split, ids in zip(_NAMES, splits, strict=True):
        if not ids:
            raise InputError(f"{source.origin(split)} has no samples. Each split needs some.")
        if repeated := [sample for sample, count in Counter(ids).items() if count > 1]:
            raise InputError(
                f"{source.origin(split)} repeats {_some(repeated)}. List each sample once."
            )
    if shared := sorted(set(train) & set(test)):
        raise InputError(
            f"{source.origin('train')} and {source.origin('test')} both have {_some(shared)}, "
            "so scores would count training images. Keep each sample in one split."
        )
    return train, test


def check_content(source: Source, data: Dataset, labels: Mapping[str, Label]) -> None:
    may_drop = not data.dropped or source.options.copies == "drop" or source.division
    if not (len(data.train) and may_drop):
        copy, original = (describe(source, s, ["image"]) for s in min(data.dropped.items()))
        cure = ", or set data.copies=drop to leave them out of training" * bool(len(data.train))
        raise InputError(
            f"{copy} is the same picture as {original}. In all, the test split holds "
            f"{len(data.dropped)} of the training pictures. Keep each in one split{cure}."
        )
    for field, label in labels.items():
        for name, split in zip(_NAMES, (data.train, data.test), strict=True):
            if field != "image" and not varies(split, field, label, range(len(split))):
                raise InputError(
                    f"{describe(source, split.ids[0], [field])}: here and throughout "
                    f"{source.origin(name)}, no two labelled pixels differ, so there is nothing to "
                    "learn or score. Check that these are the right files, and that the foreground "
                    f"is not read as unlabelled ({IGNORE}, or the label's `ignore`)."
                )


def varies(split: Split, field: str, label: Label, indices: Iterable[int]) -> bool:
    """Whether these samples have two labelled pixels that differ. The first usually settles it."""
    unlabelled = 0 if label.kind in ("depth", "normals") else IGNORE
    first = None
    for index in indices:
        pixels = np.atleast_3d(split.get(field, index))
        labelled = pixels[(pixels != unlabelled).any(axis=-1)]
        if len(labelled):
            first = labelled[0] if first is None else first
            if (labelled != first).any():
                return True
    return False


def _some(ids: Sequence[str]) -> str:
    return f"{ids[0]} and {len(ids) - 1} more" if len(ids) > 1 else ids[0]
