"""Checks what a source returns, and brings it into the formats that `Label` describes."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedtap.data.resize import Size, resize, within
from fedtap.data.source import Source
from fedtap.errors import InputError
from fedtap.tasks.label import IGNORE, Label

IMAGE = Label("image")


def describe(source: Source, sample: str, fields: Sequence[str]) -> str:
    files = ", ".join(map(str, source.files(sample, fields))) or type(source).__name__
    return f"{files} ({', '.join(fields)} of sample {sample})"


def read_sample(source: Source, sample: str, fields: Mapping[str, Label]) -> dict[str, np.ndarray]:
    """The checked fields of one sample, all of one size. `fields` starts with `image`."""
    try:
        raw = source.read(sample, list(fields))
    except OSError as error:
        where = describe(source, sample, list(fields))
        raise InputError(f"{where}: {error}. Restore the file.") from error
    arrays = {}
    for field, label in fields.items():
        try:
            array = _checked(raw.get(field), label)
            size = raw["image"].shape[:2]
            check_size(array.shape[:2], size, source.options.resize_labels)
        except InputError as error:
            raise InputError(f"{describe(source, sample, [field])}: {error}") from None
        arrays[field] = np.ascontiguousarray(
            resize(array, within(size, source.max_side), label.kind)
        )
    return arrays


def _checked(array: object, label: Label) -> np.ndarray:
    if not isinstance(array, np.ndarray):
        raise InputError(f"`read` must return a NumPy array for it, not {type(array).__name__}.")
    channels = (3,) if label.kind in ("image", "normals") else ()
    if array.ndim < 2 or array.shape[2:] != channels or not array.size:
        raise InputError(f"its shape is {array.shape}; it must be H×W{'×3' if channels else ''}.")
    if label.kind == "image":
        if array.dtype != np.uint8:
            raise InputError(f"its type is {array.dtype}; it must be uint8, from 0 to 255.")
        return array
    if label.kind in ("normals", "depth"):
        return _measurements(array, label)
    return _classes(array, len(label.classes) or 2)


def _measurements(array: np.ndarray, label: Label) -> np.ndarray:
    if array.dtype.kind != "f":
        unit = "metres" if label.kind == "depth" else "unit vectors"
        raise InputError(f"its type is {array.dtype}; it must be floating point, in {unit}.")
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    low, high = array.min(), array.max()
    if not np.isfinite([low, high]).all():
        raise InputError("it holds NaN or infinity. Write 0 where the value is unknown.")
    if label.kind == "depth":
        if low < 0:
            raise InputError(f"it holds the depth {low:g}. Write 0 where depth is unknown.")
        if high and array[array > 0].min() >= label.farthest:
            raise InputError(
                f"all its depths are {label.farthest:g} or more, which is too far to be scored. "
                "Convert them to metres."
            )
        return array
    shifted = low >= 0 and _mostly_off_unit(array)  # As (n + 1)/2 is.
    if shifted or max(-low, high) > 2:
        raise InputError(
            f"its values run from {low:g} to {high:g}; it must hold unit vectors, from −1 to 1."
        )
    return array.astype(np.float16)


def _mostly_off_unit(vectors: np.ndarray) -> bool:
    lengths = np.linalg.norm(vectors[vectors.any(axis=-1)], axis=-1)
    return 2 * int((abs(lengths - 1) > 0.1).sum()) > len(lengths)


def _classes(array: np.ndarray, count: int) -> np.ndarray:
    if array.dtype.kind not in "biu":
        raise InputError(f"its type is {array.dtype}; it must hold integer class indices.")
    if count > IGNORE:
        raise InputError(f"its label has {count} classes; merge them into {IGNORE} or fewer.")
    wrong = array[(array < 0) | ((array >= count) & (array != IGNORE))]
    if wrong.size:
        raise InputError(
            f"it holds the value {wrong[0]}, but the classes are 0 to {count - 1}, "
            f"with {IGNORE} for unlabelled pixels. Correct the label or the list of classes."
        )
    return array.astype(np.uint8, copy=False)


def check_size(size: Size, image: Size, may_resize: bool) -> None:
    if size == image:
        return
    if (size[0] - size[1]) * (image[0] - image[1]) < 0:
        cure = (
            "One of them is turned or transposed, perhaps by the photo's EXIF tag: "
            "set data.exif, or save both the same way up."
        )
    elif abs(size[0] * image[1] - size[1] * image[0]) > max(*size, *image):  # Over a pixel off.
        cure = "Crop both alike, or take both from the same release."
    elif may_resize:
        return
    else:
        cure = "Crop both alike or, if both show the same view, set data.resize_labels=true."
    raise InputError(
        f"it is {size[0]}×{size[1]} (height × width), but its image is "
        f"{image[0]}×{image[1]}. {cure}"
    )
