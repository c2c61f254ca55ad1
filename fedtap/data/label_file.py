"""Reads a label's file as classes, a mask, depth or normals, and refuses one that leaves doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedtap.data import decode
from fedtap.errors import InputError
from fedtap.tasks.label import IGNORE

Facts = dict[str, tuple[object, Path]]
"""What must hold in all files of a label: each subject's value, and the first file to show it."""

_NORMAL_BY_BYTE = (2 * np.arange(256) / 255 - 1).astype(np.float32)


@dataclass(frozen=True)
class LabelFile:
    """A `cure` is the data set's advice for a file that could be read in more than one way."""

    path: Path
    exif: decode.Exif
    facts: Facts

    def classes(self, cure: str = "Save it as a plain grey PNG.", variable: str = "") -> np.ndarray:
        indices, palette = self._one_channel(cure, variable)
        if palette is not None:
            if _is_grey(palette) and (palette[indices, 0] != indices).any():
                raise InputError(
                    "its palette shows greys that differ from its indices, and either could be "
                    f"the class. {cure}"
                )
            self._agree_on_colours(indices, palette, cure)
        return decode.whole_numbers(indices)

    def mask(
        self,
        threshold: float | None = None,
        ignore: Sequence[Any] = (),
        cure: str = "Save each mask as a grey PNG of only 0 and 255.",
    ) -> np.ndarray:
        """0, 1 or `IGNORE`. Without a `threshold`, the file must leave no doubt about any pixel."""
        values, palette = self._one_channel(cure)
        if palette is not None and _is_grey(palette):
            values, palette = palette[values, 0], None
        if threshold is None and self.path.suffix.lower() in decode.JPEG:
            values = _black_and_white(values, cure)
        ignored = np.isin(values, ignore)
        found = np.unique(values[~ignored])
        top = found.max(initial=0)
        if not np.isfinite(top):
            raise InputError("it holds NaN or infinity. Save the mask as 0/1 or 0/255.")
        if threshold is None:
            foregrounds = (1, 255, 65535) if palette is None else (1,)
            if not any(np.isin(found, (0, on)).all() for on in foregrounds):
                listed = ", ".join(f"{v:g}" for v in found[:4]) + f", … {top:g}" * (len(found) > 4)
                kind = "values" if palette is None else "palette indices"
                raise InputError(f"its {kind} are {listed}, so its foreground is in doubt. {cure}")
            if top:
                self._agree("the only value beside 0", int(top), cure)
        elif threshold and top:
            scale = 1 if top <= 1 else 65535 if values.dtype == np.uint16 else 255
            one_scale = "No one threshold fits both. Save all masks on the same scale."
            self._agree("the scale", f"0 to {scale}", one_scale)
        if palette is not None:
            colours = self._agree_on_colours(values, palette, cure)
            if any(colours.get(on) == [0, 0, 0] for on in found[found > (threshold or 0)]):
                raise InputError(f"its palette shows the foreground's index as black. {cure}")
        return np.where(ignored, IGNORE, values > (threshold or 0))

    def depth(self, cure: str, ignore: Sequence[Any] = (), variable: str = "") -> np.ndarray:
        """In the file's own unit and type, with 0 for `ignore`."""
        stored, palette = decode.label(self.path, self.exif, variable)
        if stored.ndim != 2 or palette is not None:
            raise InputError("it is a colour picture. Save depth as grey 16-bit PNG or as NPY.")
        if 65535 not in ignore and (stored == 65535).any():
            raise InputError(f"it holds 65535, which sensors write where depth is unknown. {cure}")
        return np.where(np.isin(stored, ignore), 0, stored) if ignore else stored

    def normals(self, with_blanks: bool = False) -> np.ndarray:
        """Blanks are NaN, or black or mid-grey, which lie far from unit length. They become 0."""
        stored = decode.label(self.path, self.exif)[0]
        vectors = _NORMAL_BY_BYTE[stored] if stored.dtype == np.uint8 else stored
        if vectors.dtype.kind != "f" or vectors.ndim != 3:
            raise InputError("it holds no normals. Save 8-bit RGB, or H×W×3 floats as NPY.")
        if not with_blanks:
            return vectors
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
        known = abs(lengths - 1) < 0.5 if stored.dtype == np.uint8 else np.isfinite(lengths)
        return np.where(known, vectors, 0)

    def _one_channel(self, cure: str, variable: str = "") -> tuple[np.ndarray, np.ndarray | None]:
        """Accepts grey that was saved as RGB."""
        array, palette = decode.label(self.path, self.exif, variable)
        if array.ndim == 3 and not _is_grey(array):
            raise InputError(f"it is in colour, but one value per pixel is needed. {cure}")
        return (array[..., 0] if array.ndim == 3 else array), palette

    def _agree(self, subject: str, value: object, cure: str) -> None:
        expected, other = self.facts.setdefault(subject, (value, self.path))  # Atomic for threads.
        if value != expected:
            raise InputError(f"{subject} is {value} here, but {expected} in {other}. {cure}")

    def _agree_on_colours(self, indices: np.ndarray, palette: np.ndarray, cure: str) -> dict:
        """Returns the colour of each index in use."""
        used = np.flatnonzero(np.bincount(indices.ravel())[: len(palette)])
        colours = {index: palette[index].tolist() for index in used}
        for index, colour in colours.items():
            self._agree(f"the colour of palette index {index}", colour, cure)
        return colours


def _black_and_white(jpeg: np.ndarray, cure: str) -> np.ndarray:
    """JPEG adds ripples along an outline, but neither mid-grey nor a patch that is all grey."""
    if 0 < jpeg.max() < 128:
        raise InputError(
            f"its brightest pixel is {jpeg.max()}, and JPEG does not keep so faint a mask. "
            "Save it again from the original, as PNG."
        )
    rows, columns = (side // 4 for side in jpeg.shape)
    blocks = jpeg[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4)
    patches = ((blocks > 15) & (blocks < 240)).all(axis=(1, 3))
    if patches.any() or ((jpeg > 111) & (jpeg < 144)).any():
        raise InputError(f"it holds grey, so its foreground is in doubt. {cure}")
    return np.uint8(255) * (jpeg > 127)


def _is_grey(array: np.ndarray) -> bool:
    return bool((array == array[..., :1]).all())
