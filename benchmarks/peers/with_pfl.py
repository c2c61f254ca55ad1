"""Apple's pfl: its federated averaging and simulated backend, with stateful users.

pfl's own local training makes a new optimiser for each user and round, so `train_one_user` is
ours. All users' networks are built around pfl's one model, and their state is never copied.
"""

from dataclasses import replace
from typing import Any

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.context import CentralContext
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.user_state import InMemoryUserStateStorage
from pfl.hyperparam.base import ModelHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel
from pfl.stats import MappedVectorStatistics

from benchmarks.peers.client import Client, Trial, assign
from benchmarks.peers.outcome import Outcome, Values
from benchmarks.peers.served import Served


class Averaging(FederatedAveraging, TrainingProcessCallback):
    def __init__(self, trial: Trial, shared: torch.nn.Module) -> None:
        super().__init__()
        self.values: Values = {}
        self._trial, self._users = trial, InMemoryUserStateStorage()
        self._served = None if trial.is_averaged else Served(trial)
        for member in trial.problem.members:
            network = trial.network(member.task)
            for name, part in shared.named_children():
                setattr(network, name, part)
            self._users.save_state({"client": Client(trial, member, network)}, str(member.id))

    def get_next_central_contexts(self, model: PyTorchModel, iteration: int, *rest: Any) -> Any:
        """The cohort follows the timeline, and clients score themselves."""
        contexts, model, metrics = super().get_next_central_contexts(model, iteration, *rest)
        if contexts:
            size = len(self._trial.present(iteration + 1))
            contexts = (replace(contexts[0], cohort_size=size, do_evaluation=False),)
        return contexts, model, metrics

    def train_one_user(
        self,
        initial_model_state: MappedVectorStatistics,
        model: PyTorchModel,
        user_dataset: Dataset,
        central_context: CentralContext,
    ) -> tuple[MappedVectorStatistics | None, Metrics]:
        round = central_context.current_central_iteration + 1
        client = self._client(user_dataset.user_id)
        self.values |= client.play(round)
        if self._served:
            self._served.upload(client.member, client.shared)
            return None, Metrics()  # so that pfl averages nothing
        return model.get_model_difference(initial_model_state), Metrics()

    def process_aggregated_statistics_from_all_contexts(
        self, pairs: Any, metrics: Metrics, model: PyTorchModel
    ) -> tuple[PyTorchModel, Metrics]:
        if self._served:
            return model, Metrics()
        return super().process_aggregated_statistics_from_all_contexts(pairs, metrics, model)

    def after_central_iteration(
        self, aggregate_metrics: Metrics, model: PyTorchModel, *, central_iteration: int
    ) -> tuple[bool, Metrics]:
        round = central_iteration + 1
        if self._served:
            self._served.aggregate(round)
        for member in self._trial.revisited(round):
            self.values |= self._client(str(member.id)).revisit(round)
        self._trial.announce(round)
        return False, Metrics()

    def _client(self, user: str) -> Client:
        client = self._users.load_state(user)["client"]
        if self._served:
            assign(client.shared, self._served.download(client.member))
        return client


def run(trials: list[Trial], cores: int) -> Outcome:
    torch.set_num_threads(cores)
    return {trial.name: _run_one(trial) for trial in trials}


def _run_one(trial: Trial) -> Values:
    rounds, shared = trial.scenario.rounds, trial.shared()
    shared.loss = shared.metrics = None  # pfl requires the names; `Client` does their work
    model = PyTorchModel(shared, None, torch.optim.SGD(shared.parameters(), lr=1))
    turns = (member.id for round in range(1, rounds + 1) for member in trial.present(round))
    users = FederatedDataset(
        lambda id: Dataset((torch.tensor([id]),), user_id=str(id)), lambda: next(turns)
    )
    algorithm = Averaging(trial, shared)
    algorithm.run(
        NNAlgorithmParams(rounds, rounds, trial.scenario.clients, val_cohort_size=None),
        SimulatedBackend(users, val_data=None),
        model,
        ModelHyperParams(),
        callbacks=[algorithm],
        send_metrics_to_platform=False,
    )
    return algorithm.values
