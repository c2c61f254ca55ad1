"""The base of methods that learn from the global model with which the last stage ended."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.distillation import Teacher, distil
from fedtap.methods.incremental.base import StagedMethod
from fedtap.methods.messages import STATISTICS
from fedtap.models.batch_norm import load_statistics, statistics
from fedtap.models.classifier import Classifier
from fedtap.models.learner import Batch
from fedtap.models.network import Network, Output

TEMPERATURE = 2


class Taught(StagedMethod):
    """The task loss sees the client's current classes alone, and `remember` is added to it.

    A client holds the teacher when a stage begins, so it keeps a copy and downloads none.
    One that comes late to a stage takes the global model that it finds.
    """

    shares = ("encoder", "decoder")

    def remember(self, client: Client, batch: Batch, output: Output) -> Tensor:
        """The loss against forgetting, from the second stage on."""
        raise NotImplementedError

    def build(self, task: str) -> Network:
        network: Any = super().build(task)
        network.masked = True
        return network

    def train(self, client: Any) -> float:
        memory, learner = client.memory, client.learner
        if self.curriculum.old(client.round).any() and memory.get("stage") != client.stage:
            memory["stage"] = torch.tensor(client.stage, device=client.device)
            memory["teacher"] = learner.weights.vector.detach().clone()
            memory["teacher_statistics"] = statistics(learner.network)
        if "teacher" in memory:
            self._instruct(memory["teacher"], memory["teacher_statistics"], client.round)
        return super().train(client)

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor | None:
        if "teacher" not in client.memory:
            return None
        with client.learner.autocast():
            return self.remember(client, batch, output)

    @property
    def teacher(self) -> Classifier:
        """Its `seen` is the old classes: those that any client had in an earlier stage."""
        return self._teacher.module

    def distil_old(self, student: Classifier, features: Tensor, images: Tensor) -> Tensor:
        """KD₂ over the old classes. `features` is the student's, of these images."""
        logits, known = student.classify(features).float(), self.teacher(images).prediction
        return distil(logits[:, self.teacher.seen], known[:, self.teacher.seen], TEMPERATURE)

    def teach_with_global(self, round: int) -> None:
        """On the server: make the global model the teacher."""
        weights = torch.cat([self.state[part]["all"] for part in self.shares])
        trained = self.state.get("encoder" + STATISTICS, {"all": statistics(self.teacher)})
        self._instruct(weights, trained["all"], round)

    def _instruct(self, weights: Tensor, stored: Tensor, round: int) -> None:
        self._teacher.load(weights)
        load_statistics(self.teacher.eval(), stored)
        self.teacher.seen.copy_(torch.from_numpy(self.curriculum.old(round)))

    @cached_property
    def _teacher(self) -> Teacher[Classifier]:
        """Scratch space, loaded before each use."""
        return Teacher(self.fresh_network())
