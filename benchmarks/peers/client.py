"""What every peer's clients do: ordinary PyTorch on fedtap's networks, batches and meters."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.peers.nudge import Nudge, nudge
from benchmarks.peers.outcome import Values, key
from fedtap.config.layers import load_scenario
from fedtap.federation.planner import Planner
from fedtap.members import Member, learning_rate
from fedtap.methods.fedavg import Averaging
from fedtap.models.learner import Batch, Predictor
from fedtap.models.network import Network, seeded
from fedtap.problems.base import Scoring

Weights = dict[str, Tensor]
PLANNER = Planner()
"""Opens a data set once per process."""


class Trial:
    """One run: a scenario file, and a name made of the `key=value` settings on top of it."""

    def __init__(self, file: Path, name: str, device: str = "cpu") -> None:
        self.file, self.name, self.device = file, name, torch.device(device)
        self.scenario = load_scenario(file, name.split())
        self.problem = PLANNER.problem(self.scenario)
        self.method = self.problem.method()

    @property
    def is_averaged(self) -> bool:
        """If not, the peer's server calls fedtap's method."""
        return isinstance(self.method, Averaging)

    def network(self, task: str) -> Network:
        return self.problem.network(task).to(self.device)

    def shared(self, network: Network | None = None) -> nn.Module:
        """The parts that are averaged, of this network or of the initial one."""
        network = network or self.network(self.problem.members[0].task)
        return nn.ModuleDict({part: getattr(network, part) for part in self.method.shares})

    def batches(self, member: Member, round: int, predictor: Predictor) -> Iterator[Batch]:
        return self.problem.loader(member, round, predictor).batches()

    def present(self, round: int) -> list[Member]:
        return self.problem.schedule.participants(round)

    def revisited(self, round: int) -> list[Member]:
        """Those scored with this round's average: on going away, and after the last round."""
        if round < self.scenario.rounds:
            return [member for member in self.problem.members if member.goes_away_after(round)]
        return [member for member in self.problem.members if member.last < round]

    def announce(self, round: int) -> None:
        print(f"Round {round}/{self.scenario.rounds}", flush=True)


class Client:
    def __init__(self, trial: Trial, member: Member, network: Network) -> None:
        train, task = trial.scenario.train, trial.problem.tasks[member.task]
        self.trial, self.member, self.network = trial, member, network
        self.shared = weights_of(trial.shared(network))
        optimiser = torch.optim.SGD if train.optimizer == "sgd" else torch.optim.AdamW
        trained = [weight for weight in network.parameters() if weight.requires_grad]
        self.optimiser = optimiser(trained, weight_decay=train.weight_decay)
        self._predictor = Predictor(network, task, mixed=train.precision == "bfloat16")

    def play(self, round: int) -> Values:
        """Train from the weights that the network holds, and score when fedtap would."""
        member, problem, values = self.member, self.trial.problem, {}
        if member.returns_in(round):
            values[key(round, member.id, "test", "rejoin_score")] = self._score("test", False)
        with seeded(self.trial.scenario.seed, "train", member.id, round), problem.computing():
            values[key(round, member.id, "train", "loss")] = self._train(round)
        if when := problem.scoring(member, round, aggregated=False):
            for split in problem.splits:
                values[key(round, member.id, split, "score")] = self._score(split, when.final)
        return values

    def revisit(self, round: int) -> Values:
        metric = "leave_score" if round < self.trial.scenario.rounds else "rejoin_score"
        score = self._score("test", whole=self.member.last <= round)
        return {key(round, self.member.id, "test", metric): score}

    def _train(self, round: int) -> float:
        if isinstance(self.trial.method, Nudge):
            return nudge(self.network, self.member.id)
        scenario, losses = self.trial.scenario, []
        rate = learning_rate(scenario.train, round, scenario.rounds, self.member)
        self.optimiser.param_groups[0]["lr"] = rate
        self.network.train()
        self.optimiser.zero_grad()
        for batch in self.trial.batches(self.member, round, self._predictor):
            loss, _ = self._predictor.loss(batch)
            loss.backward()
            self.optimiser.step()
            self.optimiser.zero_grad()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def _score(self, split: str, whole: bool) -> float:
        with (problem := self.trial.problem).computing():
            return problem.score(self.member, self._predictor, split, Scoring(0, whole))["score"]


def weights_of(module: nn.Module) -> Weights:
    """Views of the parameters that it trains."""
    return {name: w.detach() for name, w in module.named_parameters() if w.requires_grad}


def assign(weights: Weights, values: Weights) -> None:
    for name, value in values.items():
        weights[name].copy_(value)
