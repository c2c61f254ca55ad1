"""Tunes Python's garbage collector, in processes that are fedtap's own."""

import atexit
import gc


def collect_rarely() -> None:
    """Torch has so many lasting objects that scanning them slows both its import and the exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
