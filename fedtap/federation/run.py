"""One run from its start or its checkpoint to its rows in the results."""

import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile

import torch

from fedtap.errors import ClientsLost, InputError, RunError, StoreError
from fedtap.federation import export
from fedtap.federation.checkpoint import Checkpoints
from fedtap.federation.host import Clients
from fedtap.federation.ledger import by_task
from fedtap.federation.plan import Plan
from fedtap.federation.planner import open_plan
from fedtap.federation.progress import Progress, Stop
from fedtap.federation.record import run_row
from fedtap.federation.rounds import Rounds
from fedtap.federation.stages.rounds import StagedRounds
from fedtap.results.store import Store
from fedtap.results.tables import is_done, write_run


def play(
    plan: Plan, store: Store, start_clients: Callable[[Plan], Clients]
) -> Generator[Progress, None, None]:
    """Yield after each round. By the time this ends, the run's outcome is in the store.

    Only trouble with the store itself, or the loss of the clients' processes, is raised: the run
    is then neither done nor failed, and playing it again resumes it.
    """
    total = plan.config["rounds"]
    with store.lock(plan.run_id) as acquire:
        while not acquire():
            yield Progress(0, total, note="another command is running this; waiting for it")
        if is_done(store, plan.run_id):
            return
        rounds, checkpoints = None, Checkpoints(store, plan)
        try:
            with torch_threads(plan):
                clients, setup = start_clients(plan), open_plan(plan)
                loop = StagedRounds if setup.curriculum else Rounds
                rounds = loop(setup, clients, partial(_keep_model, plan, store, clients))
                yield from _advance(rounds, checkpoints)
        except Stop as reason:
            if reason.resumable and rounds:
                checkpoints.save(rounds)
            else:
                checkpoints.clear()
            _record(plan, store, rounds, "stopped", str(reason))
        except (ClientsLost, StoreError):
            raise
        except (RunError, InputError) as error:
            _record(plan, store, rounds, "failed", str(error))
        except (Exception, SystemExit) as error:
            where = f"the server failed in round {rounds.round if rounds else 0}"
            _record(plan, store, rounds, "failed", f"{where}: {error}\n{traceback.format_exc()}")
        else:
            _record(plan, store, rounds, "done")
            checkpoints.clear()


@contextmanager
def torch_threads(plan: Plan) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(plan.execution.threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _advance(rounds: Rounds, checkpoints: Checkpoints) -> Iterator[Progress]:
    total = rounds.setup.scenario.rounds
    if checkpoints.restore(rounds):
        yield Progress(rounds.round, total, note=f"resuming after round {rounds.round}")
    else:
        rounds.prepare()
    while rounds.round < total:
        rounds.play()
        if rounds.round < total and checkpoints.due(rounds.round):
            with rounds.timed("checkpoint"):
                checkpoints.save(rounds)
        yield _progress(rounds)


def _keep_model(plan: Plan, store: Store, clients: Clients, client: int, round: int) -> None:
    if plan.saves_models:
        export.save_model(store, plan, client, clients.call("model", round, {client: ()})[client])


def _progress(rounds: Rounds) -> Progress:
    def this_round(table: str) -> Iterator[dict]:
        return takewhile(lambda row: row["round"] == rounds.round, reversed(ledger.tables[table]))

    ledger = rounds.ledger
    return Progress(
        rounds.round,
        rounds.setup.scenario.rounds,
        losses=by_task(row for row in this_round("metrics") if row["metric"] == "loss"),
        prototypes=sum(not row["pruned"] for row in this_round("prototypes")),
        holdout_score=ledger.latest_score("holdout"),
    )


def _record(
    plan: Plan, store: Store, rounds: Rounds | None, status: str, error: str | None = None
) -> None:
    row = run_row(plan, status, error=error)
    if rounds is None:
        return write_run(store, row, {})
    ledger = rounds.ledger
    row["seconds"] = sum(round["seconds"] for round in ledger.tables["rounds"])
    if status == "done":
        row["score"], row["holdout_score"] = map(ledger.final_score, ("test", "holdout"))
        row["forgetting"] = ledger.forgetting()
    return write_run(store, row, ledger.tables)
