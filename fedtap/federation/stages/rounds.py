"""What the round loop measures in a class-incremental run."""

from collections.abc import Sequence
from statistics import fmean

from fedtap.federation.rounds import Rounds
from fedtap.federation.timeline import Member

VIEWS = ("", "_aware")
"""The endings of the metrics' names: without the stage's identity, and with it."""


class StagedRounds(Rounds):
    """A stage's last round scores each client's model before the aggregation and after it."""

    def _evaluate(self, present: list[Member], when: str) -> None:
        curriculum, every = self.setup.curriculum, self.setup.scenario.eval.every
        assert curriculum
        stage, is_after = curriculum.stage(self.round), when == "after-aggregation"
        if curriculum.ends_stage(self.round):
            stages = list(range(stage + 1)) if is_after else sorted({0, stage})
            record = self._record_global if is_after else self._record_local
        elif is_after and every and self.round % every == 0:
            stages, record = list(range(stage + 1)), self._record_curve
        else:
            return
        with self.timed("evaluate"):
            for split in self.setup.splits:
                for client, pairs in self._call("accuracies", present, split, stages).items():
                    for view, accuracies in zip(VIEWS, zip(*pairs, strict=True), strict=True):
                        record(client, split, view, accuracies)
            if is_after and self.round == self.setup.scenario.rounds:
                for member in present:
                    self._on_final(member.id, self.round)

    def _record_local(
        self, client: int, split: str, view: str, accuracies: Sequence[float]
    ) -> None:
        """`accuracies` is on the first stage and, if that is over, on the current one."""
        metrics = {"local_accuracy": accuracies[-1], "first_stage_accuracy": accuracies[0]}
        if earlier := self._local_accuracies(client, split, view):
            metrics |= _retention("temporal", accuracies[0], earlier[0])
        self._record(client, split, view, metrics, final=True)

    def _record_global(
        self, client: int, split: str, view: str, accuracies: Sequence[float]
    ) -> None:
        """`accuracies` is on each stage so far."""
        metrics = {"accuracy": accuracies[-1], "seen_accuracy": fmean(accuracies)}
        local = self._local_accuracies(client, split, view)[-1]
        metrics |= _retention("spatial", accuracies[-1], local)
        self._record(client, split, view, metrics, final=True)

    def _record_curve(
        self, client: int, split: str, view: str, accuracies: Sequence[float]
    ) -> None:
        metrics = {"accuracy": accuracies[-1], "seen_accuracy": fmean(accuracies)}
        self._record(client, split, view, metrics, final=False)

    def _record(
        self, client: int, split: str, view: str, metrics: dict[str, float], final: bool
    ) -> None:
        named = {name + view: value for name, value in metrics.items()}
        if "seen_accuracy" in named:
            named["score"] = named["seen_accuracy"]
        self.ledger.measure(client, split, named, final)

    def _local_accuracies(self, client: int, split: str, view: str) -> list[float]:
        rows = self.ledger.rows(split, "local_accuracy" + view)
        return [row["value"] for row in rows if row["client"] == client]


def _retention(kind: str, kept: float, had: float) -> dict[str, float]:
    """In percent. A client that had nothing has no retention."""
    return {f"{kind}_retention": 100 * kept / had} if had else {}
