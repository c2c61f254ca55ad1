"""Divides a data set that has no splits, and notices one that has splits under other names."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from fedtap.data.source import SplitName

TEST_SHARE = 0.2
SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:train(?:ing|val)?|val(?:id(?:ation)?)?|test(?:ing)?)"
    r"(?=(?-i:[^a-z])|$|annot|label|mask|image|set|list|data)",
    re.IGNORECASE,
)
LISTS = (".txt", ".lst", ".csv", ".tsv", ".json")


def divide(groups: Iterable[Sequence[str]], share: float, seed: int) -> dict[SplitName, list[str]]:
    """In each group, the ids with the lowest SHA-256 of `<seed>/<id>` are the test samples.

    A group of two or more has samples in both splits, unless the share is 0.
    """

    def rank(sample: str) -> bytes:
        return hashlib.sha256(f"{seed}/{sample}".encode(errors="surrogateescape")).digest()

    train, test = [], []
    for group in groups:
        count = min(max(round(share * len(group)), int(share > 0)), len(group) - 1)
        ranked = sorted(group, key=rank)
        test += ranked[:count]
        train += ranked[count:]
    return {"train": sorted(train), "test": sorted(test)}


def describe(share: float, seed: int) -> str:
    return (
        f"Images that came with no split were divided by a hash of their names: {100 * share:g}% "
        f"are test images (data.test_share={share:g}, data.split_seed={seed})."
    )


def sign_of_splits(names: Iterable[str]) -> str | None:
    """The first of these paths that has a word such as `train` or `validation` in it."""
    suspects = (n for n in names if "train" in (low := n.lower()) or "val" in low or "test" in low)
    return min(filter(SPLIT_WORD.search, suspects), default=None)
