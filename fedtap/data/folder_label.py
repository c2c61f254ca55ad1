"""One label of the `folder` data set: how the user declares it, and how its files are read."""

import json
import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    StrictInt,
    field_validator,
    model_validator,
)

from fedtap.data import decode, pattern
from fedtap.data.label_file import LabelFile
from fedtap.errors import InputError, suggest
from fedtap.settings import Settings
from fedtap.tasks.label import IGNORE, Label

_Byte = Annotated[int, Field(ge=0, le=255)]
_Colour = tuple[_Byte, _Byte, _Byte]
_Stored = StrictInt | _Colour
"""A number in a label file, or a colour as [red, green, blue]."""
Place = Annotated[str, AfterValidator(pattern.checked)]
"""A folder or a pattern, below the root."""

_KEYS_BY_KIND = {
    "semseg": ("classes", "first_class", "values", "ignore", "threshold"),
    "parts": ("classes", "first_class", "values", "ignore", "threshold"),
    "sal": ("values", "ignore", "threshold"),
    "edge": ("values", "ignore", "threshold", "max_distance"),
    "depth": ("unit", "ignore"),
    "normals": (),
}
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_LIST_COLOURS = "List each class's colour under `values`, as [red, green, blue]."
_NAME_FOREGROUND = (
    "In this label's settings, write `values: [background, foreground]` as numbers or colours, an "
    "`ignore` value for unlabelled pixels, or the `threshold` above which the foreground lies."
)


class FolderLabel(Settings):
    kind: str
    path: Place | None = None
    """A pattern, in place of `folder` and `suffix`."""
    folder: Place | None = None
    """By default the label's own name."""
    suffix: str = ""
    """What follows the id in a file's name, such as `_mask`."""
    classes: tuple[str, ...] = ()
    first_class: StrictInt | None = None
    """What the files hold for the first class, if the others follow it."""
    values: tuple[_Stored, ...] = ()
    """What the files hold for each class, where that is not its index."""
    ignore: StrictInt | tuple[_Stored, ...] | None = None
    """One or several. Three numbers are a colour if `values` are colours."""
    threshold: float | None = Field(default=None, ge=0)
    """For a soft mask: the stored values above this are the foreground."""
    unit: PositiveFloat | None = None
    """Metres per stored unit of depth."""
    max_distance: float | None = Field(default=None, gt=0, lt=1)

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        if kind not in _KEYS_BY_KIND:
            raise ValueError(f"there is no such kind. {suggest(kind, _KEYS_BY_KIND)}")
        return kind

    @field_validator("classes", mode="before")
    @classmethod
    def _count_or_names(cls, classes: Any) -> Any:
        count = len(classes) if isinstance(classes, list | tuple) else classes
        if type(count) is not int or not (2 <= count <= IGNORE or classes in ([], ())):
            raise ValueError(f"give a count from 2 to {IGNORE}, or a list of that many names")
        return [str(name) for name in (range(count) if classes == count else classes)]

    @field_validator("unit", mode="before")
    @classmethod
    def _named_unit(cls, unit: Any) -> Any:
        if isinstance(unit, str) and unit not in _METRES:
            raise ValueError("write m, cm, mm, or the metres per stored unit as a number")
        return _METRES[unit] if isinstance(unit, str) else unit

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        keys = _KEYS_BY_KIND[self.kind]
        for key in sorted({key for own in _KEYS_BY_KIND.values() for key in own}):
            given = getattr(self, key) not in (None, ())
            if given and key not in keys:
                raise ValueError(f"a label of kind {self.kind} takes no `{key}`; remove it")
            if not given and key in keys and key in ("classes", "unit"):
                raise ValueError(f"a label of kind {self.kind} needs `{key}`")
        if self.values and not len(self.values) == len(set(self.values)) == self._count:
            raise ValueError(f"`values` needs {self._count} different entries, one for each class")
        marks = [*self.values, *self._ignored]
        if any(isinstance(mark, tuple) != self._in_colour for mark in marks):
            raise ValueError("write `values` and `ignore` both as numbers or both as colours")
        if len(set(self._ignored)) < len(self._ignored):
            raise ValueError("`ignore` repeats an entry. A colour needs colours under `values` too")
        rivals = [
            k for k in ("values", "first_class", "threshold") if getattr(self, k) not in (None, ())
        ]
        if len(rivals) > 1:
            raise ValueError(f"`{rivals[0]}` and `{rivals[1]}` both name the classes; remove one")
        if self.threshold is not None and self._count > 2:
            raise ValueError("`threshold` tells only two classes apart; remove it")
        if set(self._ignored) & set(self.values):
            raise ValueError("`ignore` is also one of `values`; remove it from one of them")
        return self

    def idle(self) -> dict[str, str]:
        replaced = ("folder", "suffix") if self.path else ()
        return dict.fromkeys(replaced, "it does nothing beside this label's `path`")

    @property
    def label(self) -> Label:
        if self.kind == "depth":
            return Label(self.kind, farthest=math.inf)
        return Label(self.kind, self.classes, self.max_distance or Label.max_distance)

    @property
    def extensions(self) -> tuple[str, ...]:
        """JPEG blurs class indices into other classes, but a binary mask survives it."""
        lossy = decode.JPEG if self.kind in ("sal", "edge", "normals") else ()
        return (*decode.LOSSLESS, ".npy", *lossy)

    @property
    def is_binary(self) -> bool:
        return self.kind not in ("depth", "normals") and self._count == 2

    def read(self, file: LabelFile) -> np.ndarray:
        if self.kind == "normals":
            return file.normals(with_blanks=True)
        if self.kind == "depth":
            cure = f"Write `ignore: {self._also_ignoring(65535)}` in this label's settings."
            depth = file.depth(cure, self._ignored)
            return np.where(np.isfinite(depth), depth.astype(np.float64), 0) * self.unit
        if file.path.suffix.lower() in decode.JPEG:
            return self._read_jpeg(file)
        if self._in_colour:
            return self._look_up(decode.photo(file.path, file.exif, bits=16))
        if (self.values or self.classes) and self.threshold is None:
            return self._look_up(file.classes(_LIST_COLOURS))
        return file.mask(self.threshold, self._ignored, _NAME_FOREGROUND)

    @property
    def _count(self) -> int:
        return len(self.classes) or 2

    @property
    def _in_colour(self) -> bool:
        return any(isinstance(mark, tuple) for mark in self.values)

    @property
    def _ignored(self) -> tuple[Any, ...]:
        if not isinstance(self.ignore, tuple):
            return () if self.ignore is None else (self.ignore,)
        are_bytes = [isinstance(mark, int) and 0 <= mark <= 255 for mark in self.ignore]
        return (self.ignore,) if self._in_colour and are_bytes == 3 * [True] else self.ignore

    @property
    def _stored(self) -> Sequence[Any]:
        """What the files hold for each class."""
        first = self.first_class or 0
        return self.values or range(first, first + self._count)

    def _read_jpeg(self, file: LabelFile) -> np.ndarray:
        if self._ignored or self.first_class or set(self.values) not in (set(), {0, 255}):
            raise InputError(
                "JPEG does not keep the exact numbers that `values`, `first_class` and `ignore` "
                "name. Remove these keys, or save it again from the original, as PNG."
            )
        cure = "In this label's settings, write a `threshold`, such as 127, and no `values`."
        is_white = file.mask(self.threshold, cure=cure)
        return 1 - is_white if self.values == (255, 0) else is_white

    def _look_up(self, stored: np.ndarray) -> np.ndarray:
        table: dict[Any, int] = {}
        if not self._ignored and not self.values and self._count > 2:
            table[IGNORE] = IGNORE  # With two classes, 255 is as likely to be the foreground.
        table |= {value: index for index, value in enumerate(self._stored)}
        table |= dict.fromkeys(self._ignored, IGNORE)
        marks, pixels = np.array(list(table)), stored
        if self._in_colour:
            marks, pixels = (
                colours @ np.array([1 << 16, 1 << 8, 1]) for colours in (marks, stored)
            )
        order = marks.argsort()
        found = order[np.searchsorted(marks, pixels, sorter=order).clip(max=len(marks) - 1)]
        if (unknown := marks[found] != pixels).any():
            raise InputError(self._unknown(stored[unknown][0].tolist()))
        return np.array(list(table.values()), np.uint8)[found]

    def _unknown(self, value: object) -> str:
        first, last = self._stored[0], self._stored[-1]
        known = "not under `values`" if self.values else f"no class from {first} to {last}"
        problem = f"it holds {value}, which is {known}. In this label's settings, write"
        cure = "correct `classes` or `values`"
        if not self.values and first == 0 and value == self._count:
            shifted = f"if the classes are 1 to {value}"
            if 0 in self._ignored:
                return f"{problem} `first_class: 1` {shifted}, or {cure}."
            cure = f"`first_class: 1` and `ignore: {self._also_ignoring(0)}` {shifted}, or {cure}"
        elif not self.values and value == 255 and self._count == 2:
            cure = "`values: [0, 255]` if it is the foreground"
        ignoring = self._also_ignoring(value)
        return f"{problem} `ignore: {ignoring}` if {value} marks unlabelled pixels, or {cure}."

    def _also_ignoring(self, value: object) -> str:
        return json.dumps([*self._ignored, value] if self._ignored else value)
