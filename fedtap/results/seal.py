"""A checksum of a whole file, kept in the file's own metadata or in a comment.

A writer puts `BLANK` wherever its format allows text, and `seal` fills in the digits.
"""

from mmap import mmap
from zlib import crc32

MARK, ZEROS = b"fedtap-crc32:", b"0" * 8
BLANK = (MARK + ZEROS).decode()


def seal(content: bytearray | mmap) -> None:
    digits = _digits(content)
    content[digits] = _checksum(content, digits)


def sealed(content: bytes) -> bytes:
    seal(copy := bytearray(content))
    return bytes(copy)


def is_intact(content: bytes) -> bool:
    """Whether it has a checksum, and no bit has changed since."""
    digits = _digits(content)
    return content[digits] == _checksum(content, digits)


def _digits(content: bytes | bytearray | mmap) -> slice:
    start = content.find(MARK) + len(MARK)
    return slice(start, start + len(ZEROS))


def _checksum(content: bytes | bytearray | mmap, digits: slice) -> bytes:
    with memoryview(content) as view:
        return b"%08x" % crc32(view[digits.stop :], crc32(view[: digits.start]))
