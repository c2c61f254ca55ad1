"""FedAvg (McMahan et al., 2017) on a whole classifier, by sample count."""

from typing import Any, ClassVar

from fedtap.methods.base import Client, Message
from fedtap.methods.incremental.base import StagedMethod, data_shares
from fedtap.methods.vectors import combine
from fedtap.models.batch_norm import load_statistics, statistics


class FedAvg(StagedMethod):
    """Batch-norm statistics are averaged too."""

    shares = ("encoder", "decoder")
    reports: ClassVar[tuple[str, ...]] = (*StagedMethod.reports, "statistics")

    def merge(self, round: int, uploads: dict[int, Message]) -> Message:
        mean = combine(data_shares(uploads), [upload["statistics"] for upload in uploads.values()])
        return super().merge(round, uploads) | {"statistics": mean}

    def receive(self, client: Client, message: Message) -> None:
        super().receive(client, message)
        if "statistics" in message:
            load_statistics(client.learner.network, client.memory.pop("statistics"))

    def upload(self, client: Any) -> Message:
        return super().upload(client) | {"statistics": statistics(client.learner.network)}
