"""FedAvg (McMahan et al., 2017), unweighted, since all clients draw equally many samples."""

from fedtap.methods.base import Message, Method
from fedtap.methods.settings import FedAvgSettings
from fedtap.methods.vectors import mean


class Averaging(Method):
    """Keeps one global copy of each shared part per group of clients, moved by their mean."""

    keeps_start = False

    def group(self, client: int, part: str) -> str:
        """Clients with the same answer share this part."""
        return "all"

    def prepare(self) -> None:
        clients = range(len(self.federation.client_tasks))
        for part in self.shares:
            self.state[part] = {self.group(client, part): self.initial[part] for client in clients}

    def welcome(self, client: int) -> Message:
        return {part: self.state[part][self.group(client, part)] for part in self.shares}

    def aggregate(self, round: int, uploads: dict[int, Message]) -> dict[int, Message]:
        for part in self.shares:
            for group, weights in self.state[part].items():
                members = [client for client in uploads if self.group(client, part) == group]
                if members:
                    step = mean([uploads[client][part] for client in members])
                    self.state[part][group] = step.add_(weights)
        return {client: Averaging.welcome(self, client) for client in uploads}


class FedAvgEncoder(Averaging):
    """Averages the encoder; decoders stay local."""

    shares = ("encoder",)
    borrows_start = True


class FedAvg(Averaging):
    """Averages the encoder and the decoder, across tasks."""

    Options = FedAvgSettings
    options: FedAvgSettings
    shares = ("encoder", "decoder")
    borrows_start = True

    def group(self, client: int, part: str) -> str:
        per_task = part == "decoder" and self.options.decoder == "per-task"
        return self.federation.client_tasks[client] if per_task else "all"
