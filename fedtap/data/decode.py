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
from fedtap.tasks.label import IGNORE

JPEG = (".jpg", ".jpeg", ".jfif")
LOSSLESS: tuple[str, ...] = (".png", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".gif")
PICTURES = (*JPEG, *LOSSLESS, ".webp", ".avif", ".heic", ".jp2")
_DEEP_COLOUR = re.compile(r";16[BLN]|'RGB', 65535")
_ODD_MAXIMUM = re.compile(r"'(L|RGB)', (?!255\)|65535\))")
_SAVE_GREY = "Save it as a plain grey PNG."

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
    picture, coding = _picture(path, exif)
    if picture.mode == "F" or picture.mode.startswith("I"):
        grey = np.asarray(picture)
        if picture.mode == "F" or grey.min() < 0 or grey.max() > 65535:
            raise InputError("its pixels have 32 bits and no fixed range. Save it with 8 or 16.")
        if bits is None and not _fills_16_bits(grey):
            raise InputError(
                "it has 16 bits per pixel, and may use only some of them: its brightest is "
                f"{grey.max()}. Set data.bits to the camera's number, such as 8, 12 or 16."
            )
        if bits and int(grey.max()) >> bits:
            raise InputError(f"it holds {grey.max()}, more than {bits} bits can. Raise data.bits.")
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


def stored(path: Path, exif: Exif, variable: str = "") -> np.ndarray:
    """The numbers in a label file: H×W, or H×W×3 if it is in colour.

    A palette picture gives its indices, and a MATLAB file its `variable`.
    """
    if path.suffix.lower() == ".mat":
        return np.asarray(matlab(path, variable))
    if path.suffix.lower() == ".npy":
        array = np.load(path, allow_pickle=False)
    else:
        picture, coding = _picture(path, exif)
        if picture.format == "PPM" and _ODD_MAXIMUM.search(coding):
            raise InputError("its header's maximum would rescale its values. Save it as PNG.")
        array = np.asarray(picture, np.uint8 if picture.mode == "1" else None)
        array = array[..., :-1] if picture.mode in ("LA", "RGBA") else array
    return array[..., 0] if array.shape[2:] == (1,) else array


def palette(path: Path) -> np.ndarray | None:
    """The colour of each index, N×3, if this is a palette picture."""
    if path.suffix.lower() not in PICTURES:
        return None
    with Image.open(path) as picture:
        if picture.mode != "P":
            return None
        return np.array(picture.getpalette(), np.uint8).reshape(-1, 3)


def class_map(path: Path, exif: Exif, cure: str = _SAVE_GREY, variable: str = "") -> np.ndarray:
    """`cure` is for a file whose colours, not its numbers, give the classes."""
    indices, colours = _single_channel(stored(path, exif, variable), cure), palette(path)
    if colours is not None and _is_grey(colours) and (colours[indices, 0] != indices).any():
        raise InputError(
            f"its palette shows greys that differ from its indices, and either could be the class. "
            f"{cure}"
        )
    return whole_numbers(indices)


def mask(
    path: Path,
    exif: Exif,
    threshold: float | None = None,
    ignore: object = None,
    cure: str = "Save it as a PNG of only 0 and 255.",
) -> np.ndarray:
    """0, 1 or `IGNORE`. Without a `threshold`, the file must leave no doubt about any pixel."""
    values, colours = _single_channel(stored(path, exif), cure), palette(path)
    indexed = colours is not None and not _is_grey(colours)
    if colours is not None and not indexed:
        values = colours[values, 0]
    ignored = values == ignore
    found = np.unique(values[~ignored])
    top = found.max(initial=0)
    if not np.isfinite(top):
        raise InputError("it holds NaN or infinity. Save the mask as 0/1 or 0/255.")
    if threshold is None and path.suffix.lower() in JPEG:
        if 0 < top < 128:
            raise InputError(
                f"its brightest pixel is {top}, and JPEG does not keep so faint a mask. "
                "Save it again from the original, as PNG."
            )
        threshold = None if ((found > 111) & (found < 144)).any() else 127
    if threshold is None:
        foregrounds = (1,) if indexed else (1, 255, 65535)
        if not any(np.isin(found, (0, on)).all() for on in foregrounds):
            listed = ", ".join(f"{v:g}" for v in found[:4]) + f", … {top:g}" * (len(found) > 4)
            kind = "palette indices" if indexed else "values"
            raise InputError(f"its {kind} are {listed}, so its foreground is in doubt. {cure}")
    return np.where(ignored, IGNORE, values > (threshold or 0))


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


def _picture(path: Path, exif: Exif) -> tuple[Image.Image, str]:
    """The picture, and how Pillow describes the file's coding, which it forgets on loading."""
    with Image.open(path) as picture:
        coding = str(picture.tile[0][3]) if picture.tile else ""
        turn, size = picture.getexif().get(ExifTags.Base.Orientation), picture.size
        if isinstance(picture, TiffImageFile):
            _check_tiff(picture)
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode in ("LA", "RGBA"):
        *colours, alpha = (len(set(band.getextrema())) > 1 for band in picture.split())
        if alpha and not any(colours):
            raise InputError("its content lies in the alpha channel. Save that channel as grey.")
    if turn in _TURN_BACK and exif == "ignore":
        return picture.transpose(_TURN_BACK[turn]), coding
    if turn in _TURN_BACK and exif is None and (turn < 5 or size[0] == size[1]):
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
    """Cameras use at most 14, or all. 65535 proves nothing, since it also marks missing pixels."""
    return bool(((values >= 1 << 14) & (values < 65535)).any())


def _is_grey(array: np.ndarray) -> bool:
    return bool((array == array[..., :1]).all())


def _single_channel(array: np.ndarray, cure: str) -> np.ndarray:
    """Accepts grey that was saved as RGB."""
    if array.ndim == 3 and not _is_grey(array):
        raise InputError(f"it is in colour, but one value per pixel is needed. {cure}")
    return array[..., 0] if array.ndim == 3 else array


_TURN_BACK = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
"""By orientation tag. Pillow turns a TIFF whether it is asked to or not."""
_NORMAL_BY_BYTE = (2 * np.arange(256) / 255 - 1).astype(np.float32)
