"""FedAvg (McMahan et al., 2017): the mean of the clients' updates, by the size of their data."""

from collections import defaultdict
from typing import Literal

import torch
from torch import Tensor

from fedtap.methods.base import Method
from fedtap.methods.messages import STATISTICS, Message, Uploads


class Averaging(Method):
    """Keeps one global copy of each shared part per group of clients, moved by their mean."""

    shares_statistics = True

    def group(self, client: int, part: str) -> str:
        """Clients with the same answer share this part."""
        return "all"

    def prepare(self) -> None:
        clients = range(len(self.federation.client_tasks))
        for part in self.shares:
            groups = dict.fromkeys(self.group(client, part) for client in clients)
            self.state[part] = {group: self.initial[part].clone() for group in groups}

    def welcome(self, client: int) -> Message:
        return {
            name: self.state[name][group]
            for part in self.shares
            for name in (part, part + STATISTICS)
            if (group := self.group(client, part)) in self.state.get(name, ())
        }

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        for part in self.shares:
            groups: dict[str, dict[int, Message]] = defaultdict(dict)
            for client, upload in uploads.items():
                groups[self.group(client, part)][client] = upload
            for group, theirs in groups.items():
                step = self.optimise(part, self.merge(round, part, theirs), group, list(theirs))
                spare = step if type(self).merge is Averaging.merge else None  # nobody else has it
                self.state[part][group] = torch.add(self.state[part][group], step, out=spare)
                for name, mean in self.average_statistics(part, theirs).items():
                    self.state.setdefault(name, {})[group] = mean
        return {client: Averaging.welcome(self, client) for client in uploads}

    def merge(self, round: int, part: str, uploads: Uploads) -> Tensor:
        """One update from those of a group. The parts come in the order of `shares`."""
        return self.average(part, uploads)


class FedAvgEncoder(Averaging):
    """Averages the encoder; decoders stay local."""

    shares = ("encoder",)


class FedAvg(Averaging):
    """Averages the encoder and the decoder, across tasks."""

    class Options(Averaging.Options):
        decoder: Literal["across-tasks", "per-task"] = "across-tasks"

    options: Options
    shares = ("encoder", "decoder")

    def group(self, client: int, part: str) -> str:
        per_task = part == "decoder" and self.options.decoder == "per-task"
        return self.federation.client_tasks[client] if per_task else "all"
