"""What every peer's clients do: ordinary PyTorch on fedtap's networks, batches and meters."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.peers.nudge import Nudge, nudge
from benchmarks.peers.outcome import Values, key
from fedtap.config.layers import load_scenario
from fedtap.federation.feed import Feed
from fedtap.federation.planner import Planner
from fedtap.federation.scoring import score
from fedtap.federation.timeline import Member, learning_rate
from fedtap.models.learner import Batch, Predictor
from fedtap.models.network import Network, seeded

Weights = dict[str, Tensor]
PLANNER = Planner()
"""Opens a data set once per process."""


class Trial:
    """One run: a scenario file, and a name made of the `key=value` settings on top of it."""

    def __init__(self, file: Path, name: str, device: str = "cpu") -> None:
        self.file, self.name, self.device = file, name, torch.device(device)
        self.scenario = load_scenario(file, name.split())
        self.setup = PLANNER.setup(self.scenario)
        self.method = self.setup.method()
        self._feed = cache(lambda member: Feed(self.setup, self.setup.members[member], self.device))

    def network(self, task: str) -> Network:
        return self.setup.network(task).to(self.device)

    def shared(self, network: Network | None = None) -> nn.Module:
        """The parts that are averaged, of this network or of the initial one."""
        network = network or self.network(self.setup.members[0].task)
        return nn.ModuleDict({part: getattr(network, part) for part in self.method.shares})

    def batches(self, member: Member, round: int) -> Iterator[Batch]:
        return self._feed(member.id).batches(round)

    def present(self, round: int) -> list[Member]:
        return [member for member in self.setup.members if round in member.present]

    def revisited(self, round: int) -> list[Member]:
        """Those who left are scored once more after the last round, with its average."""
        is_last = round == self.scenario.rounds
        return [member for member in self.setup.members if is_last and member.last < round]

    def announce(self, round: int) -> None:
        print(f"Round {round}/{self.scenario.rounds}", flush=True)


class Client:
    def __init__(self, trial: Trial, member: Member, network: Network) -> None:
        train, task = trial.scenario.train, trial.setup.tasks[member.task]
        self.trial, self.member, self.network = trial, member, network
        self.shared = weights_of(trial.shared(network))
        self.optimiser = torch.optim.AdamW(network.parameters(), weight_decay=train.weight_decay)
        self._predictor = Predictor(network, task, mixed=train.precision == "bfloat16")

    def play(self, round: int) -> Values:
        """Train from the weights that the network holds, and score when fedtap would."""
        member, every = self.member, self.trial.scenario.eval.every
        values = self.rejoin(round, whole=False) if member.returns_in(round) else {}
        with seeded(self.trial.scenario.seed, "train", member.id, round):
            values[key(round, member.id, "train", "loss")] = self._train(round)
        on_curve = every and round % every == 0
        if on_curve or member.goes_away_after(round) or member.returns_in(round):
            whole = round == member.last
            for split in self.trial.setup.splits:
                values[key(round, member.id, split, "score")] = self._score(split, whole)
        return values

    def rejoin(self, round: int, whole: bool) -> Values:
        return {key(round, self.member.id, "test", "rejoin_score"): self._score("test", whole)}

    def _train(self, round: int) -> float:
        if isinstance(self.trial.method, Nudge):
            return nudge(self.network, self.member.id)
        scenario, losses = self.trial.scenario, []
        rate = learning_rate(scenario.train, self.member, round, scenario.rounds)
        self.optimiser.param_groups[0]["lr"] = rate
        self.network.train()
        self.optimiser.zero_grad()
        for batch in self.trial.batches(self.member, round):
            loss, _ = self._predictor.loss(batch)
            loss.backward()
            self.optimiser.step()
            self.optimiser.zero_grad()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def _score(self, split: str, whole: bool) -> float:
        setup, device = self.trial.setup, self.trial.device
        return float(score(self._predictor, setup, self.member.task, split, whole, device)["score"])


def weights_of(module: nn.Module) -> Weights:
    """Views of its parameters."""
    return {name: weight.detach() for name, weight in module.named_parameters()}


def assign(weights: Weights, values: Weights) -> None:
    for name, value in values.items():
        weights[name].copy_(value)
