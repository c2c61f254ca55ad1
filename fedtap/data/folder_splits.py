"""Where the `folder` data set's splits come from: lists, `{split}` in a pattern, or a division."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import groupby

from fedtap.data import division, split_list, tree
from fedtap.data.files import Missing, extension_of, lines_of, no_picture, sample_id
from fedtap.data.layout import Layout
from fedtap.data.source import SplitName
from fedtap.errors import InputError

_LIST_DEPTH = 3


class Splits(ABC):
    """Raises `Missing` where other patterns or names might mend the fault."""

    division = ""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.options, self.root = layout, layout.options, layout.options.root

    @abstractmethod
    def has(self, split: SplitName) -> bool: ...

    @abstractmethod
    def origin(self, split: SplitName) -> str: ...

    @abstractmethod
    def samples(self, split: SplitName) -> list[str]: ...

    def _keys(self, field: str, split: SplitName) -> list[str]:
        if keys := sorted(self.layout.files(field, split)):
            return keys
        pattern = self.layout.pattern(field, split)
        if str(pattern) == f"{pattern.folder}{{id}}.*":
            raise Missing(
                no_picture(self.root / pattern.folder, self.layout.listing(pattern.folder))
            )
        raise Missing(f"no picture fits {self.root / str(pattern)}.")


class Listed(Splits):
    def has(self, split: SplitName) -> bool:
        return self.layout.lists[split].exists()

    def origin(self, split: SplitName) -> str:
        return str(self.layout.lists[split])

    def samples(self, split: SplitName) -> list[str]:
        layout, samples = self.layout, []
        lines = lines_of(layout.lists[split])
        pattern, photos = layout.pattern("image", split), layout.files("image", split)
        for line in lines:
            key, others = split_list.named(line, pattern, photos, self.root)
            if key is None:
                layout.refuse_other_formats(layout.sample(sample_id(line), split), "image")
                self._keys("image", split)
                raise Missing(
                    f"{self.origin(split)} has the line `{line[:200]}`, but no photo that fits "
                    f"{pattern} has that id or path. Restore the file, or correct the line."
                )
            samples.append(layout.sample(key, split))
            fields = self.options.labels if others else ()
            if fields and not sum(self._pairs(samples[-1], f, others, split) for f in fields):
                raise InputError(
                    f"{self.origin(split)} has the line `{line[:200]}`, but {others[0]} fits no "
                    "label's `path`. Point that at those files, or list only the photos."
                )
        return sorted(samples)

    def _pairs(self, sample: str, field: str, paths: list[str], split: SplitName) -> bool:
        """Whether a path is this label's. The patterns pair the files, and it must agree."""
        pattern, files = self.layout.pattern(field, split), self.layout.files(field, split)
        listed = {split_list.key_of(path, pattern, files, self.root): path for path in paths}
        listed.pop(None, None)
        if listed and (own := self.layout.places(sample, field)[0][1]) not in listed:
            raise InputError(
                f"{self.origin(split)} pairs {sample} with {min(listed.values())}, but its "
                f"{field} would be {pattern.fill(own)}. Correct the line, or name the files alike."
            )
        return bool(listed)


class Named(Splits):
    """The first pattern with `{split}` decides, which is the photos' if they have it."""

    @cached_property
    def _field(self) -> str:
        return next(f for f, pattern in self.layout.patterns.items() if pattern.has("split"))

    def has(self, split: SplitName) -> bool:
        is_its_own = "{split}" in self.layout.patterns[self._field].stem.rpartition("/")[0]
        folder = self.root / self.layout.pattern(self._field, split).folder
        return (is_its_own and folder.exists()) or bool(self.layout.files(self._field, split))

    def origin(self, split: SplitName) -> str:
        pattern = self.layout.pattern(self._field, split)
        return str(self.root / str(pattern).removesuffix("{id}.*"))

    def samples(self, split: SplitName) -> list[str]:
        return [self.layout.sample(key, split) for key in self._keys(self._field, split)]


class Divided(Splits):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        share = self.options.test_share
        self._rule = division.TEST_SHARE if share is None else share, self.options.split_seed
        self.division = division.describe(*self._rule)

    def has(self, split: SplitName) -> bool:
        return bool(self.layout.files("image", split))

    def origin(self, split: SplitName) -> str:
        return f"the {split} part of {self.root} (data.test_share={self._rule[0]:g})"

    def samples(self, split: SplitName) -> list[str]:
        return self._parts[split]

    @cached_property
    def _parts(self) -> dict[SplitName, list[str]]:
        keys = self._keys("image", "train")
        if self.options.test_share is None and (sign := self._sign_of_splits(keys)):
            raise Missing(
                f"{self.root} seems to have splits of its own, since it holds {sign}, but none "
                "is called train or val where fedtap looks. Name them in data.train and data.val, "
                "or write {split} in data.images. To divide all photos at random instead, set "
                f"data.test_share={division.TEST_SHARE}."
            )
        sites = groupby(keys, lambda key: key.partition("/")[0])
        groups = [list(own) for _, own in sites] if self.layout.by_site else [keys]
        return division.divide(groups, *self._rule)

    def _sign_of_splits(self, keys: list[str]) -> str | None:
        if key := division.sign_of_splits(keys):
            return self.layout.files("image", "train")[key][0]
        names = tree.files(
            self.root, _LIST_DEPTH, skip={p.folder for p in self.layout.patterns.values()}
        )
        return division.sign_of_splits(n for n in names if extension_of(n) in division.LISTS)


def splits_of(layout: Layout) -> Splits:
    """A set is divided only if neither its settings nor its lists speak of a split."""
    options, names = layout.options, layout.options.splits
    is_named = any(pattern.has("split") for pattern in layout.patterns.values())
    has_lists = layout.lists["train"].is_file() or options.train.lower().endswith(".txt")
    wants_lists = layout.lists["test"].is_file() or list(names.values()) != ["train", "val"]
    if not (is_named or has_lists or wants_lists):
        return Divided(layout)
    splits = Named(layout) if is_named and not has_lists else Listed(layout)
    if (options.test_share is not None or options.split_seed) and options.partition != "sites":
        key = "split_seed" if options.test_share is None else "test_share"
        raise InputError(
            f"data.{key}={getattr(options, key)}: it does nothing, since the splits come from "
            f"{splits.origin('train')} and {splits.origin('test')}. Remove it."
        )
    return splits
