"""Federated multi-task continual learning on Ray. Importing this loads neither torch nor Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedtap import provenance  # noqa: F401 (it notes our source before any more of it loads)
from fedtap.errors import InputError, RunError

if TYPE_CHECKING:
    from fedtap.api import run, sweep
    from fedtap.federation.saved_model import load_model
    from fedtap.results.load import Results, load_results

__all__ = ["InputError", "Results", "RunError", "load_model", "load_results", "run", "sweep"]

_MODULES = {
    "run": "fedtap.api",
    "sweep": "fedtap.api",
    "load_model": "fedtap.federation.saved_model",
    "load_results": "fedtap.results.load",
    "Results": "fedtap.results.load",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fedtap' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
