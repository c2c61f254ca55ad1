"""Reads pictures, NumPy files and MATLAB files. Every refusal names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from fedtap.errors import InputError

JPEG = (".jpg", ".jpeg", ".jfif")
LOSSLESS: tuple[str, ...] = (".png", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".gif")
PICTURES = (*JPEG, *LOSSLESS, ".webp")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for any failure: decoders raise all kinds of exception on damaged bytes."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{path}: it cannot be read ({type(error).__name__}: {error}). "
            "Replace it with a sound copy."
        ) from error


def photo(path: Path, upright: bool = False) -> np.ndarray:
    """uint8 H×W×3. `upright` applies the EXIF orientation."""
    picture = _picture(path, upright)
    if picture.mode == "F" or picture.mode.startswith("I"):
        grey = np.asarray(picture)
        if picture.mode == "F" or grey.min() < 0 or grey.max() > 65535:
            raise InputError("its pixels have 32 bits and no fixed range. Save it with 8 or 16.")
        picture = Image.fromarray((grey >> 8).astype(np.uint8))
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def stored(path: Path, upright: bool = False, variable: str = "") -> np.ndarray:
    """The numbers in a label file: H×W, or H×W×3 if it is in colour.

    A palette picture gives its indices, and a MATLAB file its `variable`.
    """
    if path.suffix.lower() == ".mat":
        return np.asarray(matlab(path, variable))
    if path.suffix.lower() == ".npy":
        array = np.load(path, allow_pickle=False)
        return array[..., 0] if array.shape[2:] == (1,) else array
    picture = _picture(path, upright)
    array = np.asarray(picture)
    if picture.mode == "1":
        return array.astype(np.uint8)
    if picture.mode in ("LA", "RGBA"):
        array, alpha = array[..., :-1], array[..., -1]
        if (array == array[0, 0]).all() and alpha.min() != alpha.max():
            raise InputError("its content lies in the alpha channel. Save that channel as grey.")
    return array[..., 0] if array.shape[2:] == (1,) else array


def palette(path: Path) -> np.ndarray | None:
    """The colour of each index, N×3, if this is a palette picture."""
    if path.suffix.lower() not in PICTURES:
        return None
    with Image.open(path) as picture:
        if picture.mode != "P":
            return None
        return np.array(picture.getpalette(), np.uint8).reshape(-1, 3)


def single_channel(array: np.ndarray, cure: str = "Save it as grey or palette PNG.") -> np.ndarray:
    """Accepts grey that was saved as RGB."""
    if array.ndim == 3:
        if (array != array[..., :1]).any():
            raise InputError(f"it is in colour, but one value per pixel is needed. {cure}")
        return array[..., 0]
    return array


def binary(array: np.ndarray) -> np.ndarray:
    """On above half of the full scale, which is 1, 255 or 65535: the least that fits."""
    top = array.max()
    if not (array.min() >= 0 and top <= 65535):
        raise InputError("it holds NaN or values out of range. Save the mask as 0/1 or 0/255.")
    return array > next(scale for scale in (1, 255, 65535) if int(np.ceil(top)) <= scale) / 2


def normals(array: np.ndarray) -> np.ndarray:
    """Vectors from 8-bit colours; any other type is left as it is."""
    return _NORMAL_BY_BYTE[array] if array.dtype == np.uint8 else array


def whole_numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.rint(array))).all():
        raise InputError("it holds fractions or NaN, not class indices. Save it as integers.")
    return array.astype(np.int32)


def matlab(path: Path, variable: str) -> Any:
    from scipy.io import loadmat

    with path.open("rb") as file:
        content = loadmat(file, variable_names=[variable])
    if variable not in content:
        raise InputError(f"it has no variable {variable}. Use the file of the original release.")
    return content[variable]


def _picture(path: Path, upright: bool) -> Image.Image:
    with Image.open(path) as picture:
        picture.load()
        if upright:
            ImageOps.exif_transpose(picture, in_place=True)
        return picture


_NORMAL_BY_BYTE = (2 * np.arange(256) / 255 - 1).astype(np.float32)
