"""Pairs the photos of the `folder` data set with their labels, as its patterns say."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fedtap.data import decode
from fedtap.data.files import Listing, extension_of, refuse_other_formats
from fedtap.data.pattern import Pattern, is_plain
from fedtap.data.source import SplitName
from fedtap.errors import InputError

if TYPE_CHECKING:
    from fedtap.data.folder import Folder

FLAT, NESTED = "{folder}", ("{{split}}/{folder}", "{folder}/{{split}}")
"""Where a folder that is given by its name alone may lie."""


class Layout:
    """What the root held when it was first looked at.

    A sample's id is its photo's key, after the split's name if the photos' pattern has `{split}`.
    """

    def __init__(self, source: "Folder") -> None:
        self.options, self.listing = source.options, source.listing
        self.lists = {split: source.split_list(split) for split in self.options.splits}
        self.names: Mapping[SplitName, str] = {
            split: self.lists[split].stem if self.lists[split].is_file() else name
            for split, name in self.options.splits.items()
        }
        """What `{split}` stands for."""
        self.patterns = self._patterns()
        self._files: dict[tuple[str, str], Listing] = {}
        self._owners: dict[tuple[str, str], str] = {}
        self._by_split = {field: p.has("split") for field, p in self.patterns.items()}
        self._pooled = {f for f, p in self.patterns.items() if self.by_site and not p.has("site")}

    @property
    def by_site(self) -> bool:
        return self.patterns["image"].has("site")

    def pattern(self, field: str, split: SplitName) -> Pattern:
        return self.patterns[field].of_split(self.names[split])

    def sample(self, key: str, split: SplitName) -> str:
        return f"{self.names[split]}/{key}" if self._by_split["image"] else key

    def files(self, field: str, split: SplitName) -> Listing:
        """The paths of a field's usable files, by key."""
        slot = field, split if self._by_split[field] else ""
        if slot not in self._files:
            pattern = self.pattern(field, split)
            found = pattern.find(self.options.root, self.listing)
            usable = self._photos if field == "image" else self._labels
            self._files[slot] = usable(found, field, split)
        return self._files[slot]

    def places(self, sample: str, field: str) -> list[tuple[SplitName, str]]:
        """The splits among whose files a sample's field may be, each with its key there."""
        splits: list[SplitName] = ["train"]
        if self._by_split["image"]:
            splits = ["train" if sample.startswith(f"{self.names['train']}/") else "test"]
            sample = sample[len(self.names[splits[0]]) + 1 :]
        elif self._by_split[field]:
            splits = ["train", "test"]
        key = sample.partition("/")[2] if field in self._pooled else sample
        return [(split, key) for split in splits]

    def path(self, sample: str, field: str) -> Path | None:
        root = self.options.root
        names: list[str] = []
        for split, key in self.places(sample, field):
            names += self.files(field, split).get(key, ())
        if not names:
            return None
        if len(names) > 1:
            raise InputError(f"{root} holds both {names[0]} and {names[1]}. Keep one of them.")
        if (
            key != sample
            and (owner := self._owners.setdefault((field, names[0]), sample)) != sample
        ):
            raise InputError(
                f"{root / names[0]} would be the label of both {owner} and {sample}. "
                f"Write the placeholders of data.images in data.labels.{field}.path too."
            )
        return root / names[0]

    def stems(self, sample: str, field: str) -> list[Path]:
        """Where its file would be, but for the extension."""
        places = self.places(sample, field)
        return [self.options.root / self.pattern(field, split).fill(key) for split, key in places]

    def extensions(self, field: str) -> tuple[str, ...]:
        """Those that are looked for."""
        readable, written = self._readable(field), self.patterns[field].extension
        return (written,) if written in readable else readable

    def refuse_other_formats(self, sample: str, field: str) -> None:
        for stem in self.stems(sample, field):
            refuse_other_formats(stem, self._readable(field))
            refuse_other_formats(stem, self.extensions(field), "End the pattern with .* instead.")

    def _readable(self, field: str) -> tuple[str, ...]:
        if not (label := self.options.labels.get(field)):
            return decode.READABLE
        return tuple(dict.fromkeys([*label.extensions, *decode.JPEG * label.is_binary]))

    def _photos(self, found: Listing, field: str, split: SplitName) -> Listing:
        """Arrays count only where there is no picture."""
        own = self.pattern(field, split)
        for label in (self.pattern(name, split) for name in self.options.labels):
            if label.folder.startswith(own.folder) or own.folder.startswith(label.folder):
                found = {
                    key: [name for name in names if not _fits_better(label, own, key, name)]
                    for key, names in found.items()
                }
        return _only(found, own, decode.PICTURES) or _only(found, own, (".npy",))

    def _labels(self, found: Listing, field: str, split: SplitName) -> Listing:
        """A class map's JPEG counts only where there is no exact file."""
        label, pattern = self.options.labels[field], self.patterns[field]
        usable = _only(found, pattern, label.extensions)
        if label.is_binary and len(usable) < len(found):
            return _only(found, pattern, decode.JPEG) | usable
        return usable

    def _patterns(self) -> dict[str, Pattern]:
        """A label that is given as a folder is nested as the photos' folder is."""
        images, patterns = self.options.images, {}
        roles = {"image": (images, "")} | {
            name: (label.path, "") if label.path else (label.folder or name, label.suffix)
            for name, label in self.options.labels.items()
        }
        for field, (text, suffix) in roles.items():
            if is_plain(text):
                nesting = self._nesting(images if is_plain(images) else text)
                folder = Path(nesting.format(folder=text)).as_posix()
                patterns[field] = Pattern(f"{folder}/{{id}}{suffix}".removeprefix("./"))
            else:
                pattern = Pattern.parse(text)
                patterns[field] = Pattern(pattern.stem + suffix, pattern.extension)
        return patterns

    def _nesting(self, folder: str) -> str:
        root = self.options.root
        if self.lists["train"].is_file() and (root / folder).is_dir():
            return FLAT
        for name in self.names.values():  # a site may hold test images alone
            for nesting in NESTED:
                if (root / nesting.format(folder=folder).replace("{split}", name)).is_dir():
                    return nesting
        return FLAT


def _only(found: Listing, pattern: Pattern, extensions: tuple[str, ...]) -> Listing:
    allowed = {extension for extension in extensions if pattern.extension in ("", extension)}
    return {
        key: kept
        for key, names in found.items()
        if (kept := [name for name in names if extension_of(name) in allowed])
    }


def _fits_better(label: Pattern, photo: Pattern, key: str, name: str) -> bool:
    """A file that fits both belongs to the pattern that spells out more of its name."""
    other = label.key(photo.fill(key))
    if other is None or label.extension not in ("", extension_of(name)):
        return False
    return (len(other), not label.extension) < (len(key), not photo.extension)
