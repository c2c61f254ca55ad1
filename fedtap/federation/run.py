"""One run from its start or its checkpoint to its rows in the results."""

import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from time import perf_counter

import torch

from fedtap.errors import ClientsLost, InputError, RunError, StoreError
from fedtap.federation.central import CentralExecutor
from fedtap.federation.checkpoint import Checkpoints
from fedtap.federation.executor import Executor, LocalExecutor
from fedtap.federation.followers import Followers
from fedtap.federation.metrics_log import by_task
from fedtap.federation.plan import Plan
from fedtap.federation.planner import open_plan
from fedtap.federation.progress import Progress, Stop
from fedtap.federation.record import run_row
from fedtap.federation.round_loop import RoundLoop
from fedtap.federation.saved_model import save_model
from fedtap.federation.tape import Player, Recorder
from fedtap.results.store import Store
from fedtap.results.tables import is_done, write_run


def local_executor(plan: Plan) -> Executor:
    return (CentralExecutor if plan.pooled else LocalExecutor)(open_plan(plan), plan.device)


def play(
    plan: Plan,
    store: Store,
    start_executor: Callable[[Plan], Executor] = local_executor,
    followers: Followers | None = None,
) -> Generator[Progress, None, None]:
    """Yield after each round. By the time this ends, the run's outcome is in the store, and so is
    that of the `followers` that kept up with it to the end.

    Only trouble with the store itself, or the loss of the clients' processes, is raised: the run
    is then neither done nor failed, and playing it again resumes it.
    """
    total = plan.config["rounds"]
    with store.lock(plan.run_id) as acquire:
        while not acquire():
            yield Progress(0, total, note="another command is running this; waiting for it")
        if is_done(store, plan.run_id):
            return
        loop, checkpoints, followers = None, Checkpoints(store, plan), followers or Followers(store)
        try:
            with torch_threads(plan):
                recorder = Recorder(start_executor(plan))
                loop = RoundLoop(open_plan(plan), recorder, partial(_keep_model, plan, store))
                yield from _advance(loop, recorder, checkpoints, followers, store)
        except Stop as reason:
            if not reason.resumable:
                checkpoints.clear()
            _record(plan, store, loop, "stopped", str(reason))
        except (ClientsLost, StoreError):
            raise
        except (RunError, InputError) as error:
            _record(plan, store, loop, "failed", str(error))
        except (Exception, SystemExit) as error:
            where = f"the server failed in round {loop.round if loop else 0}"
            _record(plan, store, loop, "failed", f"{where}: {error}\n{traceback.format_exc()}")
        else:
            _record(plan, store, loop, "done")
            checkpoints.clear()


@contextmanager
def torch_threads(plan: Plan) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(plan.execution.threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _advance(
    loop: RoundLoop,
    recorder: Recorder,
    checkpoints: Checkpoints,
    followers: Followers,
    store: Store,
) -> Iterator[Progress]:
    total = loop.problem.scenario.rounds
    if not (restored := checkpoints.restore(loop)):
        loop.prepare()
    with followers.joining(restored, partial(_follow, store)):
        try:
            if restored:
                yield Progress(loop.round, total, note=f"resuming after round {loop.round}")
            while loop.round < total:
                followers.play(loop, recorder)
                if loop.round < total and checkpoints.due(loop.round):
                    with loop.timed("checkpoint"), checkpoints.costing():
                        followers.save(checkpoints, checkpoints.save(loop))
                yield _progress(loop, followers)
        except Stop as reason:
            if reason.resumable:
                followers.save(checkpoints, checkpoints.save(loop))
            raise
        _check_optimised(loop)
        for follower in followers.present:
            _record(follower.plan, store, follower.loop, "done")
            follower.checkpoints.clear()


def _follow(store: Store, plan: Plan, player: Player) -> RoundLoop:
    """Its rounds are timed as if it had waited for the clients."""
    on_final = partial(_keep_model, plan, store)
    return RoundLoop(open_plan(plan), player, on_final, lambda: perf_counter() + player.seconds)


def _check_optimised(loop: RoundLoop) -> None:
    method = loop.method
    if loop.problem.scenario.server.acts and method.shares and not method.server_moments:
        raise RunError("server.optimizer did nothing, since the method never called self.optimise")


def _keep_model(plan: Plan, store: Store, client: int, fetch: Callable[[], dict]) -> None:
    if plan.saves_models:
        save_model(store, plan, client, fetch())


def _progress(loop: RoundLoop, followers: Followers) -> Progress:
    def this_round(table: str) -> Iterator[dict]:
        return takewhile(lambda row: row["round"] == loop.round, reversed(log.tables[table]))

    log = loop.log
    return Progress(
        loop.round,
        loop.problem.scenario.rounds,
        losses=by_task(row for row in this_round("metrics") if row["metric"] == "loss"),
        prototypes=sum(not row["pruned"] for row in this_round("prototypes")),
        holdout_score=log.latest_score("holdout"),
        parted=dict(followers.parted),
        followed=followers.rounds,
    )


def _record(
    plan: Plan, store: Store, loop: RoundLoop | None, status: str, error: str | None = None
) -> None:
    row = run_row(plan, status, error=error)
    if loop is None:
        return write_run(store, row, {})
    log = loop.log
    row["seconds"] = sum(round["seconds"] for round in log.tables["rounds"])
    if status == "done":
        row["score"], row["holdout_score"] = map(log.final_score, ("test", "holdout"))
        row["forgetting"] = log.forgetting()
    return write_run(store, row, log.tables)
