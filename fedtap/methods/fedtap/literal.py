"""FedTAP with the equations as printed."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from fedtap.errors import InputError
from fedtap.methods.base import Client, Method, Observation
from fedtap.methods.fedtap import pga, tpl
from fedtap.methods.fedtap.literal_pool import LiteralPool
from fedtap.methods.fedtap.settings import LiteralFedTAPSettings
from fedtap.methods.messages import STEP, Message, Uploads
from fedtap.methods.vectors import gram
from fedtap.seeding import generator

MEMORY_SHARE = 0.25
"""The matrices may fill this much of the machine; a checkpoint holds two more copies."""


class Projection:
    """A part's d×D matrix W, which is changed in place, with one round's updates."""

    def __init__(self, updates: Sequence[Tensor], matrix: Tensor) -> None:
        self.updates, self.matrix = torch.stack(list(updates)), matrix
        self.projected = (self.updates @ matrix.T).double()
        """W·ΔW of Eq. 3 and 7, N×d."""

    @torch.enable_grad()
    def learn(self, prototypes: Tensor, settings: LiteralFedTAPSettings) -> Tensor:
        """Descends on W and the prototypes together, and returns those.

        W's gradient is Gᵀ·ΔW, with G the gradient of `projected`. So `projected` moves by the
        updates' inner products times G, and only the sum of the steps needs W itself.
        """
        products, change = gram(list(self.updates)), torch.zeros_like(self.projected)
        for _ in range(settings.tpl_steps):
            moved = (self.projected + products @ change).requires_grad_()
            z = pga.normalise(moved, settings.normalisation)
            prototypes = tpl.descend(z, prototypes, settings, sparsity=-1)
            assert moved.grad is not None
            change -= settings.tpl_rate * moved.grad
        self.matrix.addmm_(change.float().T, self.updates)
        self.projected = self.projected + products @ change
        return prototypes

    def back(self, r: Tensor) -> Tensor:
        """The Wᵀ·r of Eq. 6 and 9, for each row of r."""
        return r.float() @ self.matrix


class LiteralFedTAP(Method):
    """Maps updates to mixtures of prototypes and back, and adds those to the trained weights."""

    Options: Any = LiteralFedTAPSettings
    options: LiteralFedTAPSettings
    shares = ("encoder", "decoder")

    def check(self) -> None:
        row = 4 * sum(len(self.initial[part]) for part in self.shares)
        room = int(MEMORY_SHARE * psutil.virtual_memory().total)
        if self.options.d * row > room:
            raise InputError(
                f"method.d={self.options.d}: dense projections need "
                f"{self.options.d * row / 1e9:.1f} GB and may take {room / 1e9:.1f} GB on "
                f"this machine. method.d={room // row} fits."
            )

    def prepare(self) -> None:
        """The matrices' rows have about unit length."""
        d, names = self.options.d, self.shares if self.options.pools == "separate" else ["shared"]
        self.state = {"pools": {n: asdict(LiteralPool.empty(d)) for n in names}, "matrices": {}}
        for part in self.shares:
            weights = len(self.initial[part])
            normal = self._rng(part).standard_normal((d, weights), np.float32)
            self.state["matrices"][part] = torch.from_numpy(normal).div_(weights**0.5)

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        options, clients = self.options, list(uploads)
        encoder, decoder = (
            Projection([upload[part] for upload in uploads.values()], self.state["matrices"][part])
            for part in self.shares
        )
        self.observation = Observation()
        if options.pools == "shared":
            for_encoder = for_decoder = self._update_pool("shared", decoder, clients, round)
        else:
            for_encoder = self._update_pool("encoder", encoder, clients, round)
            for_decoder = self._update_pool("decoder", decoder, clients, round)
        self.observation.embeddings = dict(zip(clients, self._z(decoder), strict=True))

        r = self._represent(encoder, for_encoder, options.encoder_selection)
        shared = self.optimise("encoder", encoder.back(r.mean(0, keepdim=True))[0])  # Eq. 6
        steps = decoder.back(self._represent(decoder, for_decoder, options.decoder_selection))
        if options.integration == "average":  # Eq. 9
            steps.lerp_(decoder.updates, 0.5)
        return {
            client: {
                "encoder" + STEP: shared,
                "decoder" + STEP: self.optimise("decoder", s, client),
            }
            for client, s in zip(clients, steps, strict=True)
        }

    def receive(self, client: Client, message: Message) -> None:
        for part in client.start:  # Eq. 2
            client.start[part] = client.learner.weights[part].clone()
        super().receive(client, message)

    def _update_pool(
        self, name: str, projection: Projection, clients: list[int], round: int
    ) -> Tensor:
        """APA and TPL. Returns the prototypes that PGA uses: those from before pruning."""
        options, pool = self.options, LiteralPool(**self.state["pools"][name])
        pool.grow(self._z(projection), round, self._rng(f"{name} pool", round), options)
        if options.tpl:
            pool.vectors = projection.learn(pool.vectors, options)
        prototypes = pool.vectors
        attention = pga.attend(self._z(projection), prototypes, options)
        rows = pool.prune(attention, clients, round, options)
        self.observation.prototypes += [{"pool": name, **row} for row in rows]
        self.state["pools"][name] = vars(pool)
        return prototypes

    def _represent(self, projection: Projection, prototypes: Tensor, selection: str) -> Tensor:
        """Each client's r, N×d (Eq. 5 and 9)."""
        attention = pga.attend(self._z(projection), prototypes, self.options)
        return attention.weights(selection) @ prototypes

    def _z(self, projection: Projection) -> Tensor:
        return pga.normalise(projection.projected, self.options.normalisation)

    def _rng(self, purpose: str, *indices: int) -> np.random.Generator:
        return generator(self.federation.seed, f"fedtap {purpose}", *indices)
