"""Which runs are of the current code, data and weights: those that a command last asked for."""

import json
import re

import pandas as pd

from fedtap.analysis.keys import SUBJECTS, flatten, groups, matching

_JOB_FOLDER = re.compile(r'(?<=")[^"]*/_ray_pkg_\w+/')
"""Where `ray job submit` puts the user's folder, under a new name after each edit."""


def what_changed(runs: pd.DataFrame) -> pd.Series:
    """For runs in the order of their requests, what has since been replaced; empty if nothing.

    Paths count here, so that two plug-ins or two data sets never replace each other.
    """
    configs = (json.loads(_JOB_FOLDER.sub("", config)) for config in runs["config"])
    settings = pd.DataFrame(map(flatten, configs))
    formats, changed = runs["format_version"], pd.Series("", runs.index)
    for key, subject in SUBJECTS.items():
        same = [formats, groups(settings[matching(settings, subject)])]
        is_stale = runs[key] != runs[key].groupby(same).transform("last")
        changed = changed.mask(is_stale, changed + ", " + key.removesuffix("_fingerprint"))
    return changed.str.removeprefix(", ").mask(formats < formats.max(), "results format")
