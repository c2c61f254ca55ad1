"""The base of data sets kept as files: finds the root, the split lists and each file."""

import glob
import os
import unicodedata
from abc import abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from fedtap.data.decode import JPEG, READABLE, Exif, photo, reading
from fedtap.data.label_file import Facts, LabelFile
from fedtap.data.source import Source, SplitName
from fedtap.errors import InputError
from fedtap.settings import BadKey, Placement, UserPath

Listing = dict[str, list[str]]
"""File names below a folder, by sample id."""


class Missing(InputError):
    """A file or folder is not where the layout has it."""


class FileSource(Source):
    depends_on_size = False

    layout: ClassVar[str]
    """The expected tree in one line, for messages."""

    class Options(Source.Options):
        root: Annotated[UserPath, Placement]
        max_side: PositiveInt | None = None
        """Images with a longer side are shrunk to it in the cache, and their labels with them."""

        @model_validator(mode="before")
        @classmethod
        def _root_is_given(cls, values: Any) -> Any:
            if isinstance(values, dict) and values.get("root") in (None, ""):
                raise BadKey("root", "", "it is missing. For this data set, pass data.root=FOLDER")
            return values

    options: Options

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.max_side = options.max_side
        self._listings: dict[str, Listing] = {}
        self._facts: dict[str, Facts] = {}

    @property
    @abstractmethod
    def landmarks(self) -> Sequence[str]:
        """Paths below the root, any one of which shows that it is the right folder."""

    def split_list(self, split: SplitName) -> Path:
        """The file that names a split's samples, one per line. By default it is in the landmark."""
        name = "train.txt" if split == "train" else "val.txt"
        return self.options.root / self.landmarks[0] / name

    def origin(self, split: SplitName) -> str:
        return str(self.split_list(split))

    def ids(self, split: SplitName) -> Sequence[str]:
        self.survey()
        return self.listed(split)

    def has_split(self, split: SplitName) -> bool:
        return self.split_list(split).exists()

    def listed(self, split: SplitName) -> list[str]:
        try:
            return sorted(map(sample_id, lines_of(self.split_list(split))))
        except Missing as error:
            raise self.misfit(str(error)) from error

    def survey(self) -> None:
        """Check the root, and forget what its folders held before."""
        self._listings, self._facts = {}, {}
        self.check_root()

    def check_root(self) -> None:
        root = self.options.root
        if self.is_root(root):
            return
        advice = self.nearby_root() or "Point data.root at the data set instead."
        problem = f"holds no {' or '.join(self.landmarks)}" if root.is_dir() else "is no folder"
        raise self.misfit(f"{root} {problem}. {advice}")

    def nearby_root(self) -> str:
        """Advice, if a folder just above or below the root looks right."""
        root = self.options.root
        try:
            near = [*sorted(root.glob("*/")), *root.parents[:2], *sorted(root.glob("*/*/"))]
        except OSError as error:
            raise InputError(f"{root}: {error.strerror}. Check data.root.") from error
        found = next(filter(self.is_root, near), None)
        return f"Pass data.root={found} instead." if found else ""

    def listing(self, folder: str) -> Listing:
        """What `folder` holds at any depth, but for hidden files. It is empty if missing."""
        if folder not in self._listings:
            self._listings[folder] = _list(self.options.root / folder)
        return self._listings[folder]

    def candidates(self, folder: str, sample: str, extensions: Collection[str]) -> list[str]:
        names = self.listing(folder).get(sample, ())
        return [name for name in names if extension_of(name) in extensions]

    def find(self, folder: str, sample: str, extensions: Collection[str]) -> Path:
        """The one file of a sample in a folder, whatever the case of its extension."""
        place = self.options.root / folder
        names = self.candidates(folder, sample, extensions)
        if len(names) > 1:
            raise InputError(f"{place} holds both {names[0]} and {names[1]}. Keep one of them.")
        if names:
            return place / names[0]
        if not place.is_dir():
            raise self.misfit(f"the folder {place} is missing.")
        refuse_other_formats(place / sample, extensions)
        raise self.misfit(absence(place / sample, extensions))

    def misfit(self, problem: str) -> Missing:
        return Missing(f"{problem} Expected under data.root: {self.layout}")

    def is_root(self, folder: Path) -> bool:
        # Unlike Path.exists, this answers False for a folder that may not be entered.
        return any(os.access(folder / landmark, os.F_OK) for landmark in self.landmarks)


class PictureSource(FileSource):
    """Each field of a sample is one file, and the photos are pictures."""

    class Options(FileSource.Options):
        bits: int | None = Field(default=None, ge=8, le=16)
        """How many of their 16 bits such photos use."""
        exif: Exif = None
        """Whether labels were drawn on photos as viewers turn them (`apply`), or as stored."""

    options: Options

    @abstractmethod
    def path(self, sample: str, field: str) -> Path: ...

    def has(self, sample: str, field: str) -> bool:
        try:
            return self.path(sample, field).exists()
        except Missing:
            return False

    def read_label(self, field: str, file: LabelFile) -> np.ndarray:
        raise NotImplementedError

    def files(self, sample: str, fields: Sequence[str]) -> Sequence[Path]:
        return [self.path(sample, field) for field in fields]

    def read(self, sample: str, fields: Sequence[str]) -> dict[str, np.ndarray]:
        return {field: self._decode(field, self.path(sample, field)) for field in fields}

    def _decode(self, field: str, path: Path) -> np.ndarray:
        with reading(path):
            if field == "image":
                return photo(path, self.options.exif, self.options.bits)
            facts = self._facts.setdefault(field, {})
            return self.read_label(field, LabelFile(path, self.options.exif, facts))


def extension_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_litter(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def sample_id(name: str) -> str:
    """Drops a picture's extension. macOS spells accents in another Unicode form than editors."""
    stem = name.rpartition(".")[0] if extension_of(name) in READABLE else name
    return unicodedata.normalize("NFC", stem.replace("\\", "/").removeprefix("./"))


def lines_of(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise Missing(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return list(filter(None, map(str.strip, lines)))


def absence(stem: Path, extensions: Collection[str]) -> str:
    return (
        f"{stem} is missing (looked for {', '.join(extensions)}). "
        "Restore the file or take the sample out of its split."
    )


def refuse_other_formats(stem: Path, extensions: Collection[str], cure: str = "") -> None:
    """Raises if a file has this path and none of these extensions."""
    for path in sorted(stem.parent.glob(f"{glob.escape(stem.name)}.*")):
        is_its_own = path.stem == stem.name or extension_of(path.name) not in READABLE
        if is_its_own and extension_of(path.name) not in extensions:
            blurred = "JPEG does not keep exact numbers. " * (extension_of(path.name) in JPEG)
            raise InputError(
                f"{path} exists, but only {', '.join(extensions)} files are read here. "
                + (cure or f"{blurred}Save it again from the original, in such a format.")
            )


def no_picture(folder: Path, listing: Listing) -> str:
    """Why a folder with these files gives no photo."""
    if not folder.is_dir():
        return f"{folder} is missing."
    others = sorted({Path(name).suffix for names in listing.values() for name in names} - {""})
    only = f", only {', '.join(others[:5])} files" if others else ""
    return f"{folder} holds no picture{only}."


def _list(folder: Path) -> Listing:
    def refuse(error: OSError) -> None:
        if isinstance(error, PermissionError):
            raise InputError(f"{error.filename}: {error.strerror}. Allow reading it.") from error

    listing: Listing = {}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not is_litter(name)]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for name in sorted(names):
            if not name.startswith("."):
                sample = unicodedata.normalize("NFC", prefix + name.rpartition(".")[0])
                listing.setdefault(sample, []).append(prefix + name)
    return listing
