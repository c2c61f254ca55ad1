"""A plain sequential PyTorch loop, with every client's network and optimiser in memory."""

import torch

from benchmarks.peers.client import Client, Trial, assign, weights_of
from benchmarks.peers.outcome import Outcome, Values


def run(trials: list[Trial], cores: int) -> Outcome:
    torch.set_num_threads(cores)
    return {trial.name: _run_one(trial) for trial in trials}


def _run_one(trial: Trial) -> Values:
    clients = [Client(trial, m, trial.network(m.task)) for m in trial.problem.members]
    average = weights_of(trial.shared())
    values: Values = {}
    for round in range(1, trial.scenario.rounds + 1):
        present = [clients[member.id] for member in trial.present(round)]
        for client in present:
            assign(client.shared, average)
            values |= client.play(round)
        for name, weight in average.items():
            weight.zero_()
            for client in present:
                weight.add_(client.shared[name], alpha=1 / len(present))
        for member in trial.revisited(round):
            assign(clients[member.id].shared, average)
            values |= clients[member.id].revisit(round)
        trial.announce(round)
    return values
