"""When garbage is collected, and when its memory goes back to the system."""

import atexit
import ctypes
import gc


def collect_rarely() -> None:
    """For fedtap's own processes: scanning torch's many objects slows its import and the exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def return_freed_memory() -> None:
    """glibc keeps the holes in its heap unless it is asked."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
