"""Where the files of one role lie: a path with `{id}`, and perhaps `{split}` and `{site}`."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from fedtap.data.decode import READABLE
from fedtap.data.files import Listing, extension_of, is_litter

_PLACEHOLDER = re.compile(r"\{(id|split|site)\}")
_EXTENSION = re.compile(r"\.(\*|\w+)$")
_MATCHES = {"id": ".+", "site": "[^/]+?", "split": "[^/]+?"}


@dataclass(frozen=True)
class Pattern:
    """A file's key is its `{id}`, after its `{site}` and a slash if the pattern has one."""

    stem: str
    extension: str = ""
    """In lower case. If it is empty, any will do."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Text without `{id}` names a folder."""
        text = text.replace("\\", "/").removeprefix("./")
        if re.search("[{}*]", _PLACEHOLDER.sub("", text.removesuffix(".*"))):
            raise ValueError("a pattern may hold only {id}, {split} and {site}, and end in .*")
        if "{id}" not in text:
            if extension_of(text) in READABLE:
                raise ValueError("write {id} for the part that differs from sample to sample")
            return cls(f"{text.rstrip('/')}/{{id}}")
        extension = found[0].lower() if (found := _EXTENSION.search(text)) else ""
        if extension not in (*READABLE, ".*", ""):
            raise ValueError(
                f"fedtap does not read {extension} files. Convert them to PNG or NPY or, if that "
                "is not their extension, end the pattern with .*"
            )
        return cls(text[: len(text) - len(extension)], extension.removesuffix(".*"))

    def __str__(self) -> str:
        return self.stem + (self.extension or ".*")

    def has(self, placeholder: str) -> bool:
        return f"{{{placeholder}}}" in self.stem

    def of_split(self, name: str) -> Self:
        return replace(self, stem=self.stem.replace("{split}", name))

    @property
    def folder(self) -> str:
        """The deepest one that holds all of its files, with a closing slash unless it is empty."""
        return _folder(_PLACEHOLDER.split(self.stem)[0])

    def key(self, stem: str) -> str | None:
        """Of the file that has this path but for its extension, if the pattern fits it."""
        if not (found := self._regex.fullmatch(stem)):
            return None
        return f"{found['site']}/{found['id']}" if "{site}" in self.stem else found["id"]

    def fill(self, key: str) -> str:
        """The inverse of `key`."""
        site, _, own = key.partition("/") if self.has("site") else ("", "", key)
        return self.stem.replace("{site}", site).replace("{id}", own)

    def find(self, root: Path, listing: Callable[[str], Listing]) -> Listing:
        """Paths below `root` by key, whatever their extensions."""
        found: Listing = {}
        for folder in self._folders(root):
            above, takes_all = unicodedata.normalize("NFC", folder), self.stem == folder + "{id}"
            for stem, names in listing(folder).items():
                if key := stem if takes_all else self.key(above + stem):
                    found[key] = [folder + name for name in names]
        return found

    def _folders(self, root: Path) -> list[str]:
        """Those in which `{id}` starts."""
        folders = [""]
        for part in _folder(self.stem.partition("{id}")[0]).split("/")[:-1]:
            if not _PLACEHOLDER.search(part):
                folders = [f"{folder}{part}/" for folder in folders]
                continue
            inner = ((f, path.name) for f in folders for path in (root / f).glob("*/"))
            folders = [f"{folder}{name}/" for folder, name in inner if not is_litter(name)]
        return folders

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        parts = _PLACEHOLDER.split(unicodedata.normalize("NFC", self.stem))
        regex = re.escape(parts[0])
        for name, text in zip(parts[1::2], parts[2::2], strict=True):
            is_repeated = f"(?P<{name}>" in regex
            regex += f"(?P={name})" if is_repeated else f"(?P<{name}>{_MATCHES[name]})"
            regex += re.escape(text)
        return re.compile(regex)


def is_plain(text: str) -> bool:
    """Whether it is only a folder's name."""
    return "{" not in text and "*" not in text


def checked(text: str) -> str:
    if not is_plain(text):
        Pattern.parse(text)
    return text


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]
