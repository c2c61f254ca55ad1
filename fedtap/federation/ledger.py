"""The rows that a run produces, and its summary figures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from fedtap.federation import presence
from fedtap.federation.timeline import Member
from fedtap.methods.base import Observation
from fedtap.results.schema import PHASES
from fedtap.results.tables import Row


class Ledger:
    def __init__(self, members: Sequence[Member], rounds: int) -> None:
        self._members, self._rounds = members, rounds
        self.tables: dict[str, list[Row]] = {"metrics": [], "rounds": [], "prototypes": []}

    @property
    def current(self) -> Row:
        """The row of the round in progress."""
        return self.tables["rounds"][-1]

    def open(self, round: int, present: Sequence[Member]) -> None:
        counters = ["seconds", *(f"seconds_{phase}" for phase in PHASES), "bytes_up", "bytes_down"]
        clients = [member.id for member in present]
        row = {"round": round, "participants": len(clients), "clients": clients, "embeddings": []}
        self.tables["rounds"].append(row | dict.fromkeys(counters, 0))

    def count(self, column: str, amount: float) -> None:
        self.current[column] = self.current.get(column, 0) + amount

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
        self.tables["metrics"] += [
            row | {"metric": metric, "value": float(value)} for metric, value in metrics.items()
        ]

    def rejoin(self, client: int, score: float) -> None:
        """Set the score on rejoining against what it would have been on going away."""
        away = [row for row in self.rows("test", "leave_score") if row["client"] == client][-1]
        self.measure(client, "test", {"rejoin_score": score, "forgetting": away["value"] - score})

    def observe(self, observation: Observation) -> None:
        """Vectors are bulky, so prototypes keep their last, and clients their first and last."""
        round = self.current["round"]
        is_last = round == max(member.last for member in self._members)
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
        return _average(row for row in self.rows(split, "score") if row["final"])

    def latest_score(self, split: str) -> float | None:
        """The average of each client's most recent score."""
        return _average({row["client"]: row for row in self.rows(split, "score")}.values())

    def forgetting(self) -> float | None:
        return _average(self.rows("test", "forgetting"))

    def rows(self, split: str, metric: str) -> list[Row]:
        return [r for r in self.tables["metrics"] if r["metric"] == metric and r["split"] == split]


def by_task(rows: Iterable[Row]) -> dict[str, float]:
    values = defaultdict(list)
    for row in rows:
        values[row["task"]].append(row["value"])
    return {task: fmean(numbers) for task, numbers in values.items()}


def _average(rows: Iterable[Row]) -> float | None:
    """Over each task's clients, then over the tasks."""
    means = by_task(rows)
    return fmean(means.values()) if means else None
