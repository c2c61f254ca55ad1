"""FedTAP's round on the server. Clients train plainly, and their tasks are never looked at."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from fedtap.errors import InputError
from fedtap.methods.base import Client, Federation, Method, Observation
from fedtap.methods.fedtap import pga, tpl
from fedtap.methods.fedtap.memory import Memory
from fedtap.methods.fedtap.pool import Pool
from fedtap.methods.fedtap.projection import CountSketch, Cumulative, Dense, Fitted, Projection
from fedtap.methods.fedtap.settings import FedTAPSettings, LiteralFedTAPSettings
from fedtap.methods.messages import STEP, Message, Uploads
from fedtap.seeding import generator

DEFAULT_PATIENCE = 0.45
KIN_DEVIATIONS = 6.4
"""The sketches of unrelated vectors have cosines with a standard deviation of 1/√d."""
DENSE_MEMORY_SHARE = 0.25
"""Dense matrices may fill this much of the machine; a checkpoint holds two more copies."""


class FedTAP(Method):
    """Aggregates encoder and decoder updates through a pool of task-aware prototypes."""

    Options: Any = FedTAPSettings
    options: FedTAPSettings
    shares = ("encoder", "decoder")

    def __init__(self, options: FedTAPSettings, federation: Federation) -> None:
        super().__init__(options, federation)
        self.shares_statistics = options.apply_to == "start"  # only then is the encoder shared

    def check(self) -> None:
        if self.options.projection == "dense":
            row = 4 * sum(len(self.initial[part]) for part in self.shares)
            room = int(DENSE_MEMORY_SHARE * psutil.virtual_memory().total)
            if self.options.d * row > room:
                raise InputError(
                    f"method.d={self.options.d}: dense projections need "
                    f"{self.options.d * row / 1e9:.1f} GB and may take {room / 1e9:.1f} GB on "
                    f"this machine. method.d={room // row} fits."
                )

    def prepare(self) -> None:
        self.state = {
            "encoder": self.initial["encoder"].clone(),
            "pools": {name: asdict(Pool.empty(self.options.d)) for name in self._pools},
            "statistics": {},
            "moved": {},
            "memory": asdict(Memory()),
        }
        if self.options.projection == "dense":
            self.state["matrices"] = {
                part: Dense.initial(self._rng(part), len(self.initial[part]), self.options.d)
                for part in self.shares
            }

    def welcome(self, client: int) -> Message:
        if self.options.rejoin == "keep":
            return {}
        encoder, remembered = self.state["encoder"], Memory(**self.state["memory"]).of(client)
        if remembered is not None:
            encoder = encoder.lerp(remembered, self.options.recall)
        return {"encoder": encoder, **self.state["statistics"]}

    def open_round(
        self, round: int, participants: Sequence[int], arrivals: Sequence[int]
    ) -> dict[int, Message]:
        """A client that has merely dropped out for a while catches up with the shared encoder."""
        downloads = super().open_round(round, participants, arrivals)
        for client, download in downloads.items():
            if download and self.federation.is_due(client, round - 1):
                download["encoder"] = self.state["encoder"]
        return downloads

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        options, clients = self.options, list(uploads)
        updates = {part: [upload[part] for upload in uploads.values()] for part in self.shares}
        encoder, decoder = self._project(updates, clients)
        self.observation = Observation()

        if options.pools == "shared":
            for_encoder = for_decoder = self._update_pool("shared", decoder, clients, round)
        else:
            for_encoder = self._update_pool("encoder", encoder, clients, round)
            for_decoder = self._update_pool("decoder", decoder, clients, round)

        z, r = self._represent(encoder, for_encoder, options.encoder_selection)
        uniform = torch.full((1, len(clients)), 1 / len(clients), dtype=torch.float64)
        (encoder_step,) = encoder.back(r.mean(0, keepdim=True), z, uniform)  # Eq. 6

        z, r = self._represent(decoder, for_decoder, options.decoder_selection)
        decoder_steps = decoder.back(r, z, torch.eye(len(clients), dtype=torch.float64))
        if options.integration == "average":  # Eq. 9
            for step, own in zip(decoder_steps, updates["decoder"], strict=True):
                step.lerp_(own, 0.5)
        self.observation.embeddings = dict(zip(clients, z, strict=True))

        encoder_step = self.optimise("encoder", encoder_step)
        for client, step in zip(clients, decoder_steps, strict=True):
            step.copy_(self.optimise("decoder", step, client))
        if isinstance(decoder, Cumulative):
            decoder.follow(decoder_steps, replacing=options.apply_to == "start")

        encoders = self._advance(encoder_step, clients, z, round)
        self.state["statistics"] = self.average_statistics("encoder", uploads)
        return {
            client: encoders[client] | {"decoder" + STEP: step} | self.state["statistics"]
            for client, step in zip(clients, decoder_steps, strict=True)
        }

    def receive(self, client: Client, message: Message) -> None:
        if self.options.apply_to == "trained":  # Eq. 2
            for part in client.start:
                client.start[part] = client.learner.weights[part].clone()
        super().receive(client, message)

    def _project(
        self, updates: dict[str, list[Tensor]], clients: list[int]
    ) -> tuple[Projection, Projection]:
        """The encoder's projection and the decoder's."""
        if self.options.projection == "dense":
            matrices = self.state["matrices"]
            return (
                Dense(updates["encoder"], matrices["encoder"]),
                Dense(updates["decoder"], matrices["decoder"]),
            )
        sketch, ridge = self._sketches["decoder"], self.options.ridge
        decoder: Projection
        if self.options.projection == "cumulative":
            moved = list(map(self._move, clients, updates["decoder"]))
            decoder = Cumulative(updates["decoder"], moved, sketch, self._kin)
        else:
            decoder = Fitted(updates["decoder"], sketch(updates["decoder"]), ridge)
        # With one pool, the encoder's map is the one that sends each ΔW_enc to its own z_dec.
        own = self._sketches.get("encoder")
        projected = own(updates["encoder"]) if own else decoder.projected
        return Fitted(updates["encoder"], projected, ridge), decoder

    def _move(self, client: int, update: Tensor) -> Tensor:
        """How far the client's decoder now is from the initial one."""
        moved = self.state["moved"]
        moved[client] = moved[client].add_(update) if client in moved else update.clone()
        return moved[client]

    def _advance(
        self, step: Tensor, clients: list[int], z: Tensor, round: int
    ) -> dict[int, Message]:
        """Move the shared encoder. Whoever began from a remembered one downloads it whole."""
        before, memory = self.state["encoder"], Memory(**self.state["memory"])
        self.state["encoder"] = after = before + step
        downloads = {client: {"encoder" + STEP: step} for client in clients}
        if self.options.apply_to == "start":
            downloads |= {c: {"encoder": after} for c in clients if memory.of(c) is not None}
        if self._recalls:
            pool = Pool(**self.state["pools"][self._pools[-1]])
            nearest = pool.ids[pga.cosines(z, pool.vectors).argmax(1)].tolist()
            idle = pool.ids[pool.selected < round].tolist()
            memory.update(dict(zip(clients, nearest, strict=True)), idle, before)
            self.state["memory"] = vars(memory)
        return downloads

    def _update_pool(
        self, name: str, projection: Projection, clients: list[int], round: int
    ) -> Tensor:
        """APA and TPL. Returns the prototypes that PGA uses: those from before pruning."""
        options, pool = self.options, Pool(**self.state["pools"][name])
        pool.grow(self._z(projection), round, self._rng(f"{name} pool", round), options)
        if options.tpl:
            pool.vectors, change = tpl.learn(
                projection.projected, pool.vectors, options, projection.gram()
            )
            projection.train(change)
        prototypes = pool.vectors
        attention = pga.attend(self._z(projection), prototypes, options)
        rows = pool.prune(attention, clients, round, self._patience, options)
        self.observation.prototypes += [{"pool": name, **row} for row in rows]
        self.state["pools"][name] = vars(pool)
        return prototypes

    def _represent(
        self, projection: Projection, prototypes: Tensor, selection: str
    ) -> tuple[Tensor, Tensor]:
        z = self._z(projection)
        return z, pga.represent(pga.attend(z, prototypes, self.options), prototypes, selection)

    def _z(self, projection: Projection) -> Tensor:
        return pga.normalise(projection.projected, self.options.normalisation)

    @property
    def _pools(self) -> tuple[str, ...]:
        return self.shares if self.options.pools == "separate" else ("shared",)

    @property
    def _recalls(self) -> bool:
        options = self.options
        is_able = options.projection == "cumulative" and options.rejoin == "download"
        return is_able and options.recall > 0

    @property
    def _patience(self) -> float:
        default = math.ceil(DEFAULT_PATIENCE * self.federation.rounds)
        return (self.options.patience or default) if self.options.prune_idle else math.inf

    @property
    def _kin(self) -> float:
        return (
            KIN_DEVIATIONS / self.options.d**0.5 if self.options.kin is None else self.options.kin
        )

    @cached_property
    def _sketches(self) -> dict[str, CountSketch]:
        parts = self.shares if self.options.pools == "separate" else ("decoder",)
        return {
            part: CountSketch(self._rng(part), len(self.initial[part]), self.options.d)
            for part in parts
        }

    def _rng(self, purpose: str, *indices: int) -> np.random.Generator:
        return generator(self.federation.seed, f"fedtap {purpose}", *indices)


class LiteralFedTAP(FedTAP):
    """FedTAP with the equations as printed."""

    Options = LiteralFedTAPSettings
