"""What a run is made of: a fingerprint for each subject, such as a module or a label's files.

A subject reads `KIND NAME @ PLACE`. Its kind is `code`, `data` or `weights`. The name follows from
the run's settings, and the place tells apart what the settings call by one name. A run is out of
date once one of its subjects has been asked for with another fingerprint.
"""

import json
import re
from typing import Any

from fedtap.provenance.settings import Config, flatten, result_settings

Ingredients = dict[str, str]
KINDS = ("code", "data", "weights")

_JOB_FOLDER = re.compile(r'/[^\s"\']*/_ray_pkg_\w+/')
"""Where `ray job submit` puts the user's folder, under a new name after each edit."""
_TASKS = r"(tasks(\..*\.label)?|.*\.kind)=.*"
_PATHS = r"(method|tasks\..*\.options)\.[^=]*=.*(/|\.[a-zA-Z]).*"
_FORMAT_1 = {
    "code": rf"(method|data)\.name=.*|{_TASKS}|{_PATHS}",
    "data": rf"data\.(?!holdout=|alpha=|augment\b).*|{_TASKS}|(.*\.)?drift\.classes=.*",
    "weights": r"((model|stages\.convnet)\.(encoder|pretrained)|data\.size)=.*",
}
"""It recorded one fingerprint of each kind, and these settings say what that was of."""


def subject(kind: str, name: object = "", place: object = "") -> str:
    return portable(f"{kind} {name} @ {place}")


def portable(value: object) -> str:
    return _JOB_FOLDER.sub("", str(value))


def names(ingredients: Ingredients, kind: str) -> str:
    """Of the subjects of one kind, wherever they lie."""
    found = {each.partition(" @ ")[0] for each in ingredients if each.startswith(kind)}
    return " ".join(sorted(found))


def outdated(ingredients: Ingredients, latest: Ingredients) -> list[str]:
    """The kinds of which some subject has another fingerprint in `latest`."""
    kinds = {each.split()[0] for each, own in ingredients.items() if latest[each] != own}
    return sorted(kinds)


def stored(row: dict[str, Any]) -> tuple[Ingredients, list[str]]:
    """The ingredients and the idle keys of a row of `runs`."""
    record = json.loads(row["versions"] or "{}")
    if "ingredients" in record:
        return record["ingredients"], record["idle"]
    config = json.loads(row["config"])
    named, placed = _pairs(result_settings(config)), _pairs(config)
    ingredients = {}
    for kind, pattern in _FORMAT_1.items():
        name, place = (sorted(filter(re.compile(pattern).fullmatch, p)) for p in (named, placed))
        ingredients[subject(kind, name, place)] = row[f"{kind}_fingerprint"]
    return ingredients, []


def _pairs(config: Config) -> list[str]:
    return list(map("=".join, flatten(config).items()))
