"""The rows that a run produces, and its summary figures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from statistics import fmean
from typing import Any

from fedtap.config import presence
from fedtap.members import Member
from fedtap.methods.base import Observation
from fedtap.methods.compression import nbytes
from fedtap.methods.messages import STEP, Message
from fedtap.problems.base import Problem
from fedtap.results.schema import PHASES
from fedtap.results.tables import Row

PER_TASK = ("decoder", "head")
"""How the names begin of what travels for each of a client's tasks. The rest travels once."""


class MetricsLog:
    def __init__(self, problem: Problem) -> None:
        self._members, self._rounds = problem.members, problem.scenario.rounds
        self._stage, self._last_round = problem.stage, problem.schedule.last_round
        self._first_tasks: set[int] = set()
        """Of each client in this round, one id, under which its encoder is counted."""
        self.tables: dict[str, list[Row]] = {"metrics": [], "rounds": [], "prototypes": []}
        self._by_metric: dict[tuple[str, str], dict[int, list[Row]]] = defaultdict(dict)
        self._unused: dict[int, dict[str, int]] = {}
        """The bytes of each tensor that a client has downloaded, and not yet trained from."""

    def state(self) -> list[Any]:
        """Later rounds do not change it."""
        return [
            {key: copy(own) for key, own in kept.items()} for kept in (self.tables, self._unused)
        ]

    def load_state(self, state: list[Any]) -> None:
        self.tables, self._unused = state
        self._by_metric.clear()
        self._index(self.tables["metrics"])

    @property
    def current(self) -> Row:
        """The row of the round in progress."""
        return self.tables["rounds"][-1]

    def open(
        self, round: int, present: Sequence[Member], together: Mapping[int, Sequence[int]]
    ) -> None:
        counters = ["seconds", *(f"seconds_{phase}" for phase in PHASES), "bytes_up", "bytes_down"]
        clients = [member.id for member in present]
        self._first_tasks = {tasks[0] for tasks in together.values()}
        count = len(self._first_tasks)
        row = {"round": round, "participants": count, "clients": clients, "embeddings": []}
        self.tables["rounds"].append(row | dict.fromkeys(counters, 0))

    def count(self, column: str, amount: float) -> None:
        self.current[column] = self.current.get(column, 0) + amount

    def count_uploads(self, sizes: Mapping[int, Mapping[str, int]]) -> None:
        for id, own in sizes.items():
            is_first = id in self._first_tasks
            self.count(
                "bytes_up",
                sum(n for name, n in own.items() if is_first or name.startswith(PER_TASK)),
            )

    def note_downloads(self, downloads: dict[int, Message]) -> None:
        """A tensor that replaces an unused one, or an unused step, is counted in its place."""
        for id, message in downloads.items():
            for name, tensor in message.items():
                owner = id if name.startswith(PER_TASK) else self._members[id].client
                self._unused.setdefault(owner, {})[name.removesuffix(STEP)] = nbytes(tensor)

    def count_downloads(self, ids: Iterable[int]) -> None:
        for id in ids:
            common = self._unused.get(self._members[id].client, {})
            used = [common.pop(name) for name in list(common) if not name.startswith(PER_TASK)]
            self.count("bytes_down", sum([*used, *self._unused.pop(id, {}).values()]))

    def measure(
        self, client: int, split: str, metrics: dict[str, float], final: bool = False
    ) -> None:
        member = self._members[client]
        row = {
            "round": self.current["round"],
            "client": client,
            "task": member.task,
            "state": presence.state(member.ranges, self._rounds),
            "split": split,
            "final": final,
        }
        rows = [row | {"metric": name, "value": float(value)} for name, value in metrics.items()]
        self.tables["metrics"] += rows
        self._index(rows)

    def rejoin(self, scores: dict[int, float]) -> None:
        """Set each score on rejoining against what it would have been on going away."""
        for client, score in scores.items():
            forgetting = self.values(client, "test", "leave_score")[-1] - score
            self.measure(client, "test", {"rejoin_score": score, "forgetting": forgetting})

    def observe(self, observation: Observation) -> None:
        """Vectors are bulky, so prototypes keep their last, and clients their first and last."""
        round = self.current["round"]
        is_last = round == self._last_round
        self.tables["prototypes"] += [
            row | {"round": round, "vector": row["vector"].tolist() if is_last else None}
            for row in observation.prototypes
        ]
        self.current["embeddings"] = [
            {"client": client, "vector": vector.tolist()}
            for client, vector in observation.embeddings.items()
            if round in (self._members[client].first, self._members[client].last)
        ]

    def final_score(self, split: str) -> float | None:
        """The mean over each stage's clients and tasks, and then over the stages."""
        stages = defaultdict(list)
        for row in self.rows(split, "score"):
            if row["final"]:
                stages[self._stage(row["round"])].append(row)
        return fmean(fmean(by_task(rows).values()) for rows in stages.values()) if stages else None

    def latest_score(self, split: str) -> float | None:
        """The average of each client's most recent score."""
        return _average(rows[-1] for rows in self._by_metric[split, "score"].values())

    def forgetting(self) -> float | None:
        return _average(self.rows("test", "forgetting"))

    def rows(self, split: str, metric: str) -> list[Row]:
        return [row for rows in self._by_metric[split, metric].values() for row in rows]

    def values(self, client: int, split: str, metric: str) -> list[float]:
        return [row["value"] for row in self._by_metric[split, metric].get(client, ())]

    def _index(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._by_metric[row["split"], row["metric"]].setdefault(row["client"], []).append(row)


def by_task(rows: Iterable[Row]) -> dict[str, float]:
    values = defaultdict(list)
    for row in rows:
        values[row["task"]].append(row["value"])
    return {task: fmean(numbers) for task, numbers in values.items()}


def _average(rows: Iterable[Row]) -> float | None:
    """Over each task's clients, then over the tasks."""
    means = by_task(rows)
    return fmean(means.values()) if means else None
