"""Carries out a search with Ray Tune."""

from collections.abc import Callable
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import ASHAScheduler

from fedtap.cluster.nodes import Lookout
from fedtap.cluster.placement import Placement
from fedtap.cluster.server import RESTARTS, Job, Losses
from fedtap.cluster.start import environment
from fedtap.cluster.trial import Trial
from fedtap.errors import RunError
from fedtap.federation.plan import Plan
from fedtap.federation.record import run_row
from fedtap.results.notes import note_begun
from fedtap.results.store import Store
from fedtap.results.tables import is_done, read_run, write_run
from fedtap.sweeps.search import Search
from fedtap.sweeps.space import rungs

TUNE_ENVIRONMENT = {
    # Our parquet files are the record, so Tune need keep none.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    # With its handler, Ctrl-C would look like success.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}
LOOK_SECONDS = 3

Watcher = Callable[[float, str], None]
"""Gets how many runs' worth of rounds the running trials have played, and any note of theirs."""


@dataclass
class Dispatch:
    """The sweep's state in the driver. Tune pickles its searcher, and must not pickle this."""

    search: Search
    store: Store
    placement: Placement
    watch: Watcher
    running: dict[str, Plan] = field(default_factory=dict)
    following: dict[str, dict[str, Plan]] = field(default_factory=dict)
    """By trial and run id."""
    shares: dict[str, float] = field(default_factory=dict)
    losses: dict[str, Losses] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)
    forked: set[str] = field(default_factory=set)
    """The runs that resume only because they have parted from another."""
    trouble: str = ""
    most_followers: int = 0
    shared_rounds: int = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return object, ()

    def begin(self, trial: str) -> dict[str, Any] | None:
        if self.trouble or (plan := self.search.next()) is None:
            return None
        self.running[trial] = plan
        settings = self.search.space.settings
        followers = [] if settings.asha else self.search.take_kin(plan, self.most_followers)
        self.following[trial] = {follower.run_id: follower for follower in followers}
        for begun in (plan, *followers) if settings.search == "optuna" else ():
            note_begun(self.store, begun.run_id, begun.point)
        pauses = rungs(plan.scenario()) if settings.asha else ()
        return {"job": Job(plan, self.store, pauses, tuple(followers)), "placement": self.placement}

    @property
    def may_grow(self) -> bool:
        """Whether a trial has followers, which may yet need trials of their own."""
        return not self.trouble and any(self.following.values())

    def update(self, trial: str, result: dict[str, Any]) -> None:
        following = self.following[trial]
        for id, reason in result.get("parted", ()):
            if id in following:
                self.search.branch_off(following.pop(id), reason)
                self.forked.add(id)
        self.shares[trial] = result["share"]
        if result.get("refused"):
            self.refused.add(trial)
        is_fork = self.running[trial].run_id in self.forked and "resuming" in result["note"]
        self.watch(self._unfinished, "" if is_fork else result["note"])

    def end(self, trial: str, result: dict[str, Any] | None) -> None:
        if result:
            self.update(trial, result)
            self.shared_rounds += result["followed"]
        plan = self.running.pop(trial)
        share = self.shares.pop(trial, 0)
        for follower in self.following.pop(trial).values():
            if (row := read_run(self.store, follower.run_id)) and row["status"] == "done":
                self.search.report(row)
            else:
                self.search.put_back([follower])
        if result is None and not is_done(self.store, plan.run_id):
            losses = self.losses.setdefault(plan.run_id, Losses())
            if trial in self.refused or losses.may_retry(share):
                self.search.put_back([plan])
                return
            reason = f"its server or its node died {RESTARTS + 1} times without progress"
            write_run(self.store, run_row(plan, "failed", error=reason), {})
        if result and result["trouble"]:
            self.trouble = result["trouble"]
        elif result and not result["finished"]:  # its server is about to write the full row
            self.search.report(run_row(plan, "stopped"))
        elif row := read_run(self.store, plan.run_id):
            self.search.report(row)
        self.watch(self._unfinished, "")

    @property
    def _unfinished(self) -> float:
        return sum(share * (1 + len(self.following[trial])) for trial, share in self.shares.items())


class Searcher(tune.search.Searcher):
    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__()
        self._dispatch = dispatch

    def suggest(self, trial_id: str) -> Any:
        dispatch = self._dispatch
        return dispatch.begin(trial_id) or (None if dispatch.may_grow else self.FINISHED)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._dispatch.update(trial_id, result)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        self._dispatch.end(trial_id, None if error else result)

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """A search is rebuilt from the results instead."""


def carry_out(
    search: Search, store: Store, placement: Placement, watch: Watcher, most_followers: int = 0
) -> int:
    """Returns how many rounds were played on another run's clients.

    If the cluster shrinks below a trial's shape, the sweep goes on with a smaller one.
    """
    dispatch = Dispatch(search, store, placement, watch, most_followers=most_followers)
    while search.has_next():  # a lost trial may be put back after Tune was told of the end
        try:
            _tune(dispatch)
        except _Shrunk as shrunk:
            (dispatch.placement,) = shrunk.args
            for trial, plan in dispatch.running.items():
                search.put_back([*dispatch.following[trial].values(), plan])
            dispatch.running, dispatch.following, dispatch.shares = {}, {}, {}
            watch(0, f"Nodes were lost. Going on with {dispatch.placement}.")
        if dispatch.trouble:
            raise RunError(dispatch.trouble)
    return dispatch.shared_rounds


class _Shrunk(Exception):
    pass


class _Watch(tune.Callback):
    def __init__(self, placement: Placement) -> None:
        self._placement, self._lookout, self._looked = placement, Lookout(), monotonic()

    def on_step_begin(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        if monotonic() - self._looked > LOOK_SECONDS:
            self._looked = monotonic()
            if smaller := self._lookout.smaller(self._placement):
                raise _Shrunk(smaller)


def _tune(dispatch: Dispatch) -> None:
    search, placement = dispatch.search, dispatch.placement
    # An empty first bundle makes Tune's own actor ask for nothing.
    bundles = placement.bundles if placement.inline else [{}, *placement.bundles]
    asha = ASHAScheduler("rung", "holdout_score", "max", max_t=2**20, reduction_factor=2)
    with TemporaryDirectory(prefix="fedtap-") as scratch, environment(TUNE_ENVIRONMENT):
        tune.Tuner(
            tune.with_resources(Trial, tune.PlacementGroupFactory(bundles)),
            tune_config=tune.TuneConfig(
                search_alg=Searcher(dispatch),
                scheduler=asha if search.space.settings.asha else None,
                num_samples=-1,
                max_concurrent_trials=placement.runs,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Watch(placement)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
