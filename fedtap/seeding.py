"""All randomness derives from a seed, a purpose and indices such as client and round."""

from zlib import crc32

import numpy as np


def generator(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """A stream that depends on these arguments alone, wherever and whenever it is drawn."""
    key = (crc32(purpose.encode()), *indices)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """The same stream as one integer, for libraries that take a seed."""
    return int(generator(seed, purpose, *indices).integers(2**63))
