"""The three kinds of problem, and which methods and data sets fit each."""

from typing import Any

from fedtap.data import SOURCES
from fedtap.errors import InputError
from fedtap.methods import METHODS
from fedtap.provenance import plugins
from fedtap.registry import Registry
from fedtap.settings import Settings

OFFERS = {
    "dense-prediction": (None, "label maps", "one stage"),
    "classification": (None, "classes", "one stage"),
    "class-incremental": (None, "classes", "stages"),
}
"""The needs of methods and data sets that each kind of problem meets."""
PROBLEMS = {
    "dense-prediction": "dense:DensePrediction",
    "classification": "classification:Classification",
    "class-incremental": "class_incremental:ClassIncremental",
}


def problem_kind(staged: bool, data: str) -> str:
    """Without stages, the data set decides."""
    if staged:
        return "class-incremental"
    return "classification" if SOURCES[data].needs == "classes" else "dense-prediction"


def class_of(group: str, name: str, kind: str) -> Any:
    """The method or data set of this name, in the form whose needs this kind of problem meets."""
    registry: Registry = METHODS if group == "method" else SOURCES

    def fitting(name: str) -> list[type]:
        return [form for form in registry.forms(name) if form.needs in OFFERS[kind]]

    if forms := fitting(name):
        return forms[0]
    others = ", ".join(filter(fitting, registry.bundled))
    raise InputError(f"it does not apply to a {kind} scenario. These do: {others}.")


def options_of(group: str, name: str, staged: bool, data: str) -> type[Settings]:
    """An edit takes effect here, as settings are read, and never in the middle of a run."""
    plugins.refresh()
    return class_of(group, name, problem_kind(staged, name if group == "data" else data)).Options
