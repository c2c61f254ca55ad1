"""A plain sequential PyTorch loop, with every client's network and optimiser in memory."""

import torch

from benchmarks.peers.client import Client, Trial, assign, weights_of
from benchmarks.peers.outcome import Outcome, Values
from benchmarks.peers.served import Served


def run(trials: list[Trial], cores: int) -> Outcome:
    torch.set_num_threads(cores)
    return {trial.name: _run_one(trial) for trial in trials}


def _run_one(trial: Trial) -> Values:
    members, served = trial.problem.members, None if trial.is_averaged else Served(trial)
    clients = [Client(trial, member, trial.network(member.task)) for member in members]
    average = weights_of(trial.shared())
    download = served.download if served else lambda member: average
    values: Values = {}
    for round in range(1, trial.scenario.rounds + 1):
        present = [clients[member.id] for member in trial.present(round)]
        for client in present:
            assign(client.shared, download(client.member))
            values |= client.play(round)
        if served:
            for client in present:
                served.upload(client.member, client.shared)
            served.aggregate(round)
        for name, weight in () if served else average.items():
            weight.zero_()
            for client in present:
                weight.add_(client.shared[name], alpha=1 / len(present))
        for member in trial.revisited(round):
            assign(clients[member.id].shared, download(member))
            values |= clients[member.id].revisit(round)
        trial.announce(round)
    return values
