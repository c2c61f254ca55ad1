"""FedAvg (McMahan et al., 2017), unweighted, since all clients draw equally many samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fedtap.methods.base import STATISTICS, Message, Method, Pieces
from fedtap.methods.settings import FedAvgSettings
from fedtap.methods.vectors import mean

EXCHANGE_HOOKS = ("prepare", "welcome", "open_round", "receive", "upload", "aggregate")


class Averaging(Method):
    """Keeps one global copy of each shared part per group of clients, moved by their mean."""

    keeps_start = False
    shares_statistics = True

    def group(self, client: int, part: str) -> str:
        """Clients with the same answer share this part."""
        return "all"

    def prepare(self) -> None:
        self.state |= {part: {} for part in self.shares}
        for part, group, _ in self._groups(range(len(self.federation.client_tasks))):
            self.state[part][group] = self.initial[part].clone()

    def welcome(self, client: int) -> Message:
        return {
            name: self.state[name][group]
            for part in self.shares
            for name in (part, part + STATISTICS)
            if (group := self.group(client, part)) in self.state.get(name, ())
        }

    def aggregate(self, round: int, uploads: dict[int, Message]) -> dict[int, Message]:
        for part, group, members in self._groups(list(uploads)):
            step = mean([uploads[client][part] for client in members])
            self.state[part][group] = step.add_(self.state[part][group])
            if (name := part + STATISTICS) in uploads[members[0]]:
                self.state.setdefault(name, {})[group] = mean([uploads[c][name] for c in members])
        return {client: Averaging.welcome(self, client) for client in uploads}

    @property
    def takes_pieces(self) -> bool:
        """Not if a subclass has a hand in the global copies or the messages."""
        return all(getattr(type(self), hook) is getattr(Averaging, hook) for hook in EXCHANGE_HOOKS)

    def aggregate_pieces(self, participants: Sequence[int], read: Pieces) -> dict[int, Message]:
        for part, group, members in self._groups(participants):
            for piece, trained in read(part, members):
                start = self.state[part][group][piece]
                start += mean(trained, origin=start)
        return {client: self.welcome(client) for client in participants}

    def _groups(self, clients: Sequence[int]) -> Iterator[tuple[str, str, list[int]]]:
        """Each part, with each group that some of these clients share it in, and those clients."""
        for part in self.shares:
            groups = defaultdict(list)
            for client in clients:
                groups[self.group(client, part)].append(client)
            yield from ((part, group, members) for group, members in groups.items())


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
