"""One label of the `folder` data set: how the user declares it, and how its files are read."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, StrictInt, field_validator, model_validator

from fedtap.data import decode
from fedtap.data.label_file import LabelFile
from fedtap.errors import InputError, suggest
from fedtap.settings import Settings
from fedtap.tasks.label import IGNORE, Label

_Byte = Annotated[int, Field(ge=0, le=255)]
_Stored = StrictInt | tuple[_Byte, _Byte, _Byte]
"""A number in a label file, or a colour as [red, green, blue]."""

_KEYS_BY_KIND = {
    "semseg": ("classes", "values", "ignore"),
    "parts": ("classes", "values", "ignore"),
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
    folder: str | None = None
    """By default the label's own name."""
    suffix: str = ""
    """What follows the id in a file's name, such as `_mask`."""
    classes: tuple[str, ...] = ()
    values: tuple[_Stored, ...] = ()
    """What the files hold for each class, where that is not its index."""
    ignore: _Stored | None = None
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
        for key in ("classes", "values", "ignore", "threshold", "unit", "max_distance"):
            given = getattr(self, key) not in (None, ())
            if given and key not in keys:
                raise ValueError(f"a label of kind {self.kind} takes no `{key}`; remove it")
            if not given and key in keys and key in ("classes", "unit"):
                raise ValueError(f"a label of kind {self.kind} needs `{key}`")
        if self.values and not len(self.values) == len(set(self.values)) == self._count:
            raise ValueError(f"`values` needs {self._count} different entries, one for each class")
        marks = [*self.values, *([] if self.ignore is None else [self.ignore])]
        if len({type(mark) for mark in marks}) > 1 or (self._in_colour and not self.values):
            raise ValueError("write `values` and `ignore` both as numbers or both as colours")
        if self.values and self.threshold is not None:
            raise ValueError("`values` and `threshold` both name the foreground; remove one")
        if self.ignore in self.values:
            raise ValueError("`ignore` is also one of `values`; remove it from one of them")
        return self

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

    def read(self, file: LabelFile) -> np.ndarray:
        if self.kind == "normals":
            return file.normals(with_blanks=True)
        if self.kind == "depth":
            depth = file.depth("Write `ignore: 65535` in this label's settings.", self.ignore)
            return np.where(np.isfinite(depth), depth.astype(np.float64), 0) * self.unit
        if file.path.suffix.lower() in decode.JPEG and (self.values or self.ignore is not None):
            raise InputError(
                "JPEG does not keep the exact numbers that `values` and `ignore` name. "
                "Remove these keys, or save it again from the original, as PNG."
            )
        if self._in_colour:
            return self._look_up(decode.photo(file.path, file.exif, bits=16))
        if self.values or self.classes:
            return self._look_up(file.classes(_LIST_COLOURS))
        return file.mask(self.threshold, self.ignore, _NAME_FOREGROUND)

    @property
    def _count(self) -> int:
        return len(self.classes) or 2

    @property
    def _in_colour(self) -> bool:
        return any(isinstance(mark, tuple) for mark in (*self.values, self.ignore))

    def _look_up(self, stored: np.ndarray) -> np.ndarray:
        table: dict[Any, int] = {}
        if self.ignore is None and not self.values and self._count > 2:
            table[IGNORE] = IGNORE  # With two classes, 255 is as likely to be the foreground.
        table |= {value: index for index, value in enumerate(self.values or range(self._count))}
        if self.ignore is not None:
            table[self.ignore] = IGNORE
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
        known = "not under `values`" if self.values else f"no class from 0 to {self._count - 1}"
        cure = (
            "`values: [0, 255]` if it is the foreground"
            if value == 255 and self._count == 2 and not self.values
            else "correct `classes` or `values`"
        )
        return (
            f"it holds {value}, which is {known}. In this label's settings, "
            f"write `ignore: {value}` if it marks unlabelled pixels, or {cure}."
        )
