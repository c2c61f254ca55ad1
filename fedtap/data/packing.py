"""Decodes every sample once, in parallel, and streams the arrays into column files."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from fedtap.data import column
from fedtap.data.conform import IMAGE, read_sample
from fedtap.data.source import Source
from fedtap.tasks.label import IGNORE, Label

Progress = Callable[[int, int], None]

_MAX_THREADS = 16


class _Decoded(NamedTuple):
    array: np.ndarray
    digest: bytes
    dominant: int | None


def pack(
    source: Source,
    train: Sequence[str],
    test: Sequence[str],
    labels: Mapping[str, Label],
    paths: Mapping[str, Path],
    progress: Progress,
) -> None:
    """Write one column for each field of `paths`."""
    samples = [*train, *test]
    fields = {"image": IMAGE} | {field: labels[field] for field in paths}
    hashes = {field: hashlib.sha256() for field in paths}
    dominant: dict[str, list[int | None]] = {field: [] for field in paths}
    checksums = dict.fromkeys(paths, 0)
    numbers: dict[bytes, int] = {}
    sizes, pictures = [], []
    with ExitStack() as stack:
        files = {field: stack.enter_context(path.open("wb")) for field, path in paths.items()}
        for decoded in stack.enter_context(closing(_decode_all(source, samples, fields, progress))):
            sizes.append(decoded["image"].array.shape[:2])
            pictures.append(numbers.setdefault(decoded["image"].digest, len(numbers)))
            for field, file in files.items():
                array, digest, most_frequent = decoded[field]
                file.write(array.data)
                checksums[field] = crc32(array.data, checksums[field])
                hashes[field].update(digest)
                dominant[field].append(most_frequent)
        for field, file in files.items():
            index: dict[str, Any] = {
                "dtype": decoded[field].array.dtype.str,
                "channels": decoded[field].array.shape[2:],
                "digest": hashes[field].hexdigest(),
                "dominant": dominant[field],
            }
            if field == "image":
                index |= {"ids": samples, "train": len(train), "sizes": sizes, "pictures": pictures}
            column.finish(file, index, checksums[field])


def digests(
    source: Source, samples: Sequence[str], fields: Mapping[str, Label], progress: Progress
) -> dict[str, str]:
    """A hash of each field's decoded content."""
    hashes = {field: hashlib.sha256() for field in fields}
    for decoded in _decode_all(source, samples, fields, progress):
        for field, so_far in hashes.items():
            so_far.update(decoded[field].digest)
    return {field: so_far.hexdigest() for field, so_far in hashes.items()}


def _decode_all(
    source: Source, samples: Sequence[str], fields: Mapping[str, Label], progress: Progress
) -> Generator[dict[str, _Decoded], None, None]:
    """In order, and only a few samples ahead of the consumer.

    Threads suffice because the decoders release the interpreter's lock. Unlike processes, they
    need no importable `__main__` and no picklable source, and they die with their parent.
    """
    threads = min(cores(), _MAX_THREADS) if source.thread_safe else 1
    with ThreadPoolExecutor(threads) as pool:
        futures = (pool.submit(_decode, source, sample, fields) for sample in samples)
        pending = deque(islice(futures, 2 * threads))
        progress(0, len(samples))
        for done in range(1, len(samples) + 1):
            pending.extend(islice(futures, 1))
            yield pending.popleft().result()
            progress(done, len(samples))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _decode(source: Source, sample: str, fields: Mapping[str, Label]) -> dict[str, _Decoded]:
    decoded = {}
    for field, array in read_sample(source, sample, fields).items():
        digest = hashlib.sha256(repr(array.shape).encode())
        digest.update(array.data)
        has_classes = fields[field].kind in ("semseg", "parts", "sal")
        decoded[field] = _Decoded(array, digest.digest(), _dominant(array) if has_classes else None)
    return decoded


def _dominant(classes: np.ndarray) -> int:
    counts = np.bincount(classes.ravel())[1:IGNORE]
    return int(counts.argmax()) + 1 if counts.any() else -1
