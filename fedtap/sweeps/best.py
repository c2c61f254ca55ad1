"""The best of a folder's runs that can be compared with a sweep's, and its `best.yaml`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fedtap.analysis.choice import ranking
from fedtap.analysis.variants import finished
from fedtap.config.layers import flatten
from fedtap.config.text import dump_yaml
from fedtap.errors import InputError
from fedtap.federation.plan import Device, Plan
from fedtap.provenance.settings import plugin_names
from fedtap.results.load import Results
from fedtap.results.schema import FORMAT_VERSION
from fedtap.sweeps.search import Planning, Search

TUNED = ("method", "train.lr", "train.weight_decay", "server.lr")
"""Runs that differ in these keys are rivals, whether or not a sweep has varied them."""


class Best(NamedTuple):
    name: str
    """As in the report."""
    holdout_score: float
    plan: Plan

    def as_yaml(self, sweep: str) -> str:
        """Under a name of its own, so that running it writes to a folder of its own."""
        comment = f"# The best point by hold-out score. It repeats run {self.plan.run_id}.\n"
        return comment + dump_yaml(self.plan.config | {"name": f"{sweep}-best"})


def find_best(search: Search, results: Results, planner: Planning, device: Device) -> Best | None:
    """Ranked as in the report. None without a hold-out: the test score never chooses."""
    plans = {p.run_id: p for p in (*search.plans, *_rivals(search, results, planner, device))}
    results = results.select(plans)
    if results.runs["holdout_score"].isna().all():
        return None
    for leader in ranking(results).dropna(subset="holdout_mean").query("sound").itertuples():
        ids = finished(results).query("variant == @leader.variant").sort_values("seed")["run_id"]
        return Best(leader.variant, leader.holdout_mean, plans[ids.iloc[0]])
    return None


def _rivals(search: Search, results: Results, planner: Planning, device: Device) -> Iterator[Plan]:
    """The stored runs that this sweep would make today, if it had other points and seeds.

    A point may set the keys in `TUNED`, and any that a sweep in this folder has varied.
    """
    space, runs, own = search.space, results.runs, search.plans
    keys = {*TUNED, *space.axes}.union(*map(json.loads, runs["point"].dropna()))
    trusted = {group[key] for plan in own for group, key in plugin_names(plan.config)}
    others = runs[~runs["settings_id"].isin([plan.settings_id for plan in own])]
    for run in others[others["format_version"] == FORMAT_VERSION].itertuples():
        config = json.loads(run.config)
        point = {
            leaf: value
            for leaf, value in flatten(config).items()
            if any(f"{leaf}.".startswith(f"{key}.") for key in keys)
        }
        # Planning imports a plug-in, and stored results never cause code to be run.
        if all(group[key] in trusted for group, key in plugin_names(config)):
            with suppress(InputError):
                plan = planner(space.scenario(point, config["seed"])).on(device)
                if plan.run_id == run.run_id:
                    yield plan
