"""Reads pictures, NumPy files and MATLAB files. Every refusal names the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.TiffImagePlugin import TiffImageFile

from fedtap.errors import InputError

JPEG = (".jpg", ".jpeg", ".jfif")
LOSSLESS: tuple[str, ...] = (".png", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".gif")
PICTURES = (*JPEG, *LOSSLESS, ".webp", ".avif", ".heic", ".jp2")
READABLE = (*PICTURES, ".npy")
_DEEP_COLOUR = re.compile(r";16[BLN]|'RGB', 65535")
_ODD_MAXIMUM = re.compile(r"'(L|RGB)', (?!255\)|65535\))")
_TURNS, _UNDOING = range(2, 9), {6: 8, 8: 6}
"""Orientation tags. The quarter turns undo each other, and any other undoes itself."""

Exif = Literal["apply", "ignore"] | None
"""What to do with an orientation tag. `None` applies only one that a label's shape can confirm."""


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


def photo(path: Path, exif: Exif, bits: int | None) -> np.ndarray:
    """uint8 H×W×3. `bits` is how many a 16-bit file uses."""
    if path.suffix.lower() == ".npy":
        return _array_photo(np.load(path, allow_pickle=False), bits)
    picture, coding = _picture(path, exif)
    if picture.mode == "F" or picture.mode.startswith("I"):
        grey = np.asarray(picture)
        if picture.mode == "F" or grey.min() < 0 or grey.max() > 65535:
            raise InputError("its pixels have 32 bits and no fixed range. Save it with 8 or 16.")
        if bits is None and not _fills_16_bits(grey):
            raise InputError(
                "it has 16 bits per pixel, and may use only some of them: few pixels are bright. "
                "Set data.bits to the camera's number, such as 8, 12 or 16."
            )
        if bits and int(grey.max()) >> bits:
            raise InputError(
                f"it holds {grey.max()}, more than {bits} bits can. If that is a faulty or missing "
                "pixel, correct it in the file. Raise data.bits only if the camera has more."
            )
        picture = Image.fromarray((grey >> ((bits or 16) - 8)).astype(np.uint8))
    elif _DEEP_COLOUR.search(coding) and bits != 16:
        upper_bytes = np.asarray(picture, np.uint16)[..., :3]  # Pillow keeps no more.
        if bits or not _fills_16_bits(257 * upper_bytes):
            raise InputError(
                "it is in 16-bit colour, and may use only some of the bits. "
                "Set data.bits=16 if white is 65535, or else save it with 8 bits."
            )
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def label(path: Path, exif: Exif, variable: str = "") -> tuple[np.ndarray, np.ndarray | None]:
    """The numbers in a label file, H×W or H×W×3, and the N×3 colours of its palette, if any.

    A palette picture gives its indices, and a MATLAB file its `variable`.
    """
    palette = None
    if path.suffix.lower() == ".mat":
        array = np.asarray(matlab(path, variable))
    elif path.suffix.lower() == ".npy":
        array = np.load(path, allow_pickle=False)
    else:
        picture, coding = _picture(path, exif)
        if picture.format == "PPM" and _ODD_MAXIMUM.search(coding):
            raise InputError("its header's maximum would rescale its values. Save it as PNG.")
        if picture.mode == "P":
            palette = np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
        array = np.asarray(picture, np.uint8 if picture.mode == "1" else None)
        array = array[..., :-1] if picture.mode in ("LA", "RGBA") else array
    return (array[..., 0] if array.shape[2:] == (1,) else array), palette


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


def _array_photo(array: np.ndarray, bits: int | None) -> np.ndarray:
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"its shape is {array.shape}. Save it as H×W×3, or as H×W if it is grey.")
    if array.dtype != np.uint8:
        array = _as_bytes(array, bits)
    return np.broadcast_to(np.atleast_3d(array), (*array.shape[:2], 3))


def _as_bytes(array: np.ndarray, bits: int | None) -> np.ndarray:
    """White is 1 for floats, unless `bits` gives it."""
    low, high, is_float = float(array.min()), float(array.max()), array.dtype.kind == "f"
    white = 2**bits - 1 if bits else 1
    span = f"its {array.dtype} values run from {low:g} to {high:g}"
    slack = white / 510 * is_float  # What rounding to a byte takes away.
    if not (low >= -slack and np.isfinite(high)):
        raise InputError(f"{span}. Save it before any normalisation, as floats from 0 to 1.")
    if high > white + slack or not (bits or is_float):
        raise InputError(
            f"{span}, so the value of white is in doubt. Set data.bits=8 if it is 255, or 12 if it "
            "is 4095, and so on. Or save the photos as uint8, or as floats from 0 to 1."
        )
    if bits and is_float and 0 < high <= 1:
        raise InputError(f"{span}, but data.bits={bits} says that white is {white}. Remove it.")
    return np.rint(array.astype(np.float32) * (255 / white)).clip(0, 255).astype(np.uint8)


def _picture(path: Path, exif: Exif) -> tuple[Image.Image, str]:
    """The picture, and how Pillow describes the file's coding, which it forgets on loading."""
    with Image.open(path) as picture:
        coding = str(picture.tile[0][3]) if picture.tile else ""
        turn, size = picture.getexif().get(ExifTags.Base.Orientation, 1), picture.size
        if isinstance(picture, TiffImageFile):
            _check_tiff(picture)
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode in ("LA", "RGBA"):
        *colours, alpha = (len(set(band.getextrema())) > 1 for band in picture.split())
        if alpha and not any(colours):
            raise InputError("its content lies in the alpha channel. Save that channel as grey.")
    if turn in _TURNS and exif == "ignore":  # Pillow turns a TIFF unasked, so all are turned back.
        picture.getexif()[ExifTags.Base.Orientation] = _UNDOING.get(turn, turn)
        ImageOps.exif_transpose(picture, in_place=True)
    if turn in _TURNS and exif is None and (turn < 5 or size[0] == size[1]):
        raise InputError(
            "its EXIF tag makes viewers turn or mirror it. Set data.exif=apply if the labels fit "
            "it as viewers show it, or data.exif=ignore if they fit the pixels as stored."
        )
    return picture, coding


def _check_tiff(picture: TiffImageFile) -> None:
    depth = picture.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    if depth[1:2] == (16,) and picture.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2:
        raise InputError("it has separate 16-bit planes, which Pillow misreads. Save it as PNG.")
    if picture.is_animated:
        size = picture.size
        picture.seek(1)
        if picture.size == size:  # A smaller page is a preview.
            raise InputError("it is a stack of pages. Save each page as a file of its own.")
        picture.seek(0)


def _fills_16_bits(values: np.ndarray) -> bool:
    """Cameras use at most 14, or all. Hot pixels prove nothing, nor does 65535 for missing ones."""
    return bool(((values >= 1 << 14) & (values < 65535)).mean() >= 0.1)
