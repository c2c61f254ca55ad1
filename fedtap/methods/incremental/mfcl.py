"""MFCL (Babakniya et al., 2023): the server ships a generator, and clients replay from it."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.descent import descend
from fedtap.methods.blocks.distillation import Teacher
from fedtap.methods.blocks.generator import Generator, moments
from fedtap.methods.incremental.base import classifier
from fedtap.methods.incremental.replaying import Replaying
from fedtap.methods.messages import Message
from fedtap.models.batch_norm import statistics
from fedtap.models.classifier import restrict
from fedtap.models.flat import FlatWeights
from fedtap.models.learner import Batch
from fedtap.models.network import Output

GENERATOR_RATE, TEMPERATURE = 0.001, 1000
STATISTICS_WEIGHT, SMOOTHNESS_WEIGHT = 50, 0.001
LEAST_VARIANCE = 1e-8


def sameness(logits: Tensor) -> Tensor:
    """1 − H(the batch's mean prediction)/log C: zero if all classes are made equally often."""
    mean = logits.softmax(dim=1).mean(dim=0)
    return 1 + (mean * mean.clamp(min=1e-30).log()).sum() / math.log(len(mean))


def gaussian_divergence(maps: Sequence[Tensor], stored: Tensor) -> Tensor:
    """KL(stored ‖ the batch's statistics), averaged over each map's channels and then the maps."""
    (mean, variance), (known_mean, known_variance) = moments(maps), stored
    variance, known_variance = variance + LEAST_VARIANCE, known_variance + LEAST_VARIANCE
    spread = (known_variance + (known_mean - mean).square()) / variance
    channels = ((variance / known_variance).log() + spread - 1) / 2
    return torch.stack([part.mean() for part in channels.split([m.shape[1] for m in maps])]).mean()


def roughness(images: Tensor) -> Tensor:
    """The MSE between images and their 5×5 Gaussian blur, with σ = 1."""
    line = (-torch.arange(-2.0, 3).square() / 2).softmax(dim=0)
    kernel = line.outer(line).expand(3, 1, 5, 5)
    return F.mse_loss(images, F.conv2d(F.pad(images, [2] * 4, "reflect"), kernel, groups=3))


class MFCL(Replaying):
    class Options(Replaying.Options):
        noise_width: PositiveInt = 1000
        generator_batch: int = Field(default=128, ge=2)
        generator_steps: PositiveInt = 100
        """After each stage."""
        replay_batch: int = Field(default=128, ge=2)
        """Synthetic images in each of a client's steps."""
        distillation_weight: NonNegativeFloat = 0.1

    options: Options

    def invert(self) -> Message:
        """The generator goes on from where the stage before left it."""
        generator, options = self.generator(), self.options
        weights = FlatWeights(generator).vector.detach()
        weights.copy_(self.state.get("generator", weights))
        noises = (self.noise(options.generator_batch) for _ in range(options.generator_steps))
        descend(generator, noises, lambda z: self.synthesis_loss(generator(z)), GENERATOR_RATE)
        self.state["generator"] = weights
        return {"generator": weights}

    def synthesis_loss(self, images: Tensor) -> Tensor:
        logits, maps = self.consult(images)
        return (
            F.cross_entropy(logits / TEMPERATURE, logits.argmax(dim=1))
            + sameness(logits)
            + STATISTICS_WEIGHT * gaussian_divergence(maps, statistics(self.teacher))
            + SMOOTHNESS_WEIGHT * roughness(images)
        )

    def train(self, client: Client) -> float:
        if "generator" in client.memory:
            self._generator.load(client.memory["generator"])
        return super().train(client)

    def remember(self, client: Client, batch: Batch, output: Output) -> Tensor:
        """On real and synthetic images: the head's CE over all classes so far, and feature KD."""
        network, teacher, real = classifier(client), self.teacher, len(batch.target)
        noise = self.noise(self.options.replay_batch).to(client.device)
        synthetic = self.as_real(self._generator.module(noise).float())
        known = teacher(torch.cat([batch.images, synthetic]))
        labels = restrict(known.prediction[real:], teacher.seen).argmax(dim=1)
        features = torch.cat([output.features[-1], network.encode(synthetic)[-1]])
        logits = restrict(network.classify(features.detach()), teacher.seen | network.current)
        tuning = F.cross_entropy(logits, torch.cat([batch.target, labels]))
        moved = (teacher.classify(features).float() - known.prediction)[:, teacher.seen]
        return tuning + self.options.distillation_weight * moved.square().mean()

    @cached_property
    def _generator(self) -> Teacher[Generator]:
        """Scratch space, loaded before each use. Making it must not draw on the client's luck."""
        with torch.random.fork_rng([]):
            return Teacher(self.generator())
