"""FedTAP's round on the server. Clients train plainly, and their tasks are never looked at."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fedtap.methods.base import Client, Method, Observation
from fedtap.methods.fedtap import allocation, apa, pga, tpl
from fedtap.methods.fedtap.pool import Pool, Prototype
from fedtap.methods.fedtap.settings import FedTAPSettings
from fedtap.methods.fedtap.sketch import Sketch
from fedtap.methods.messages import Message, Uploads, weighted_sum
from fedtap.methods.vectors import combine
from fedtap.seeding import generator

HALFWAY = "halfway"
"""A download with this empty tensor is averaged with the client's own decoder (Eq. 9)."""


class FedTAP(Method):
    """Shares one encoder, and routes decoders through a pool of task-aware prototypes."""

    Options: Any = FedTAPSettings
    options: FedTAPSettings
    shares = ("encoder", "decoder")
    shares_statistics = True

    def prepare(self) -> None:
        pool = Pool.empty(self.initial["decoder"].clone(), self.options.d)
        encoder = self.initial["encoder"].clone()
        self.state = {"encoder": encoder, "statistics": {}, "pool": vars(pool)}

    def welcome(self, client: int) -> Message:
        decoder = Pool(**self.state["pool"]).decoder_of({client: 1})
        return {"encoder": self.state["encoder"], "decoder": decoder, **self.state["statistics"]}

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        options, pool, clients = self.options, Pool(**self.state["pool"]), list(uploads)
        before = dict(pool.prototypes)
        if options.prunes and before:
            pool.merge(options.delta_add)
        is_new = torch.tensor([client not in pool.mixtures for client in clients])
        sketches = self._sketch([upload["decoder"] for upload in uploads.values()])
        late = allocation.recognise(pool, clients, sketches, options)
        sketches += torch.stack([pool.sketch_of(client) for client in clients])
        added = allocation.add(pool, sketches, options)

        z = pga.normalise(sketches)  # Eq. 7
        ids, vectors = list(pool.prototypes), pga.normalise(pool.stacked("sketch"))
        for _ in range(options.tpl_steps if options.tpl and len(ids) > 1 else 0):
            vectors = tpl.descend(z, vectors, options, sparsity=1 / len(z))
        attention = pga.attend(z, vectors, options)
        weights = attention.weights(options.decoder_selection)

        # A newcomer's update was made on the initial decoder, so it cannot move a trained one.
        is_stale = is_new[:, None] & torch.tensor([id not in added for id in ids])
        is_stale[late] = True
        self._move_encoder(uploads, weights)
        self._move_decoders(pool, uploads, weights * ~is_stale, sketches)
        for client, row in zip(clients, weights.tolist(), strict=True):
            pool.mixtures[client] = {id: w for id, w in zip(ids, row, strict=True) if w}
        if options.prunes:
            pool.prune()
        self.state["pool"] = vars(pool)

        self.observation = Observation(embeddings=dict(zip(clients, z, strict=True)))
        self._observe(pool, before, dict(zip(ids, vectors, strict=True)), attention, clients)
        for id in {*before, *added} - pool.prototypes.keys():
            self.retire("decoder", id)
        halfway = {HALFWAY: torch.zeros(0)} if options.integration == "average" else {}
        return {
            client: FedTAP.welcome(self, client) | ({} if row in late else halfway)
            for row, client in enumerate(clients)
        }

    def receive(self, client: Client, message: Message) -> None:
        message = dict(message)
        if message.pop(HALFWAY, None) is not None:
            own = client.learner.weights["decoder"]
            message["decoder"] = own.lerp(message["decoder"].to(own), 0.5)
        super().receive(client, message)

    def _move_encoder(self, uploads: Uploads, weights: Tensor) -> None:
        """By the mean of the prototypes' mean updates, so that no task wins by its numbers."""
        shares, strengths = self._shares(uploads, weights)
        balanced = (shares @ strengths / strengths.sum()).tolist()
        step = self.optimise("encoder", weighted_sum(balanced, [*uploads.values()], "encoder"))
        self.state["encoder"] = torch.add(self.state["encoder"], step, out=step)
        self.state["statistics"] = self.average_statistics("encoder", uploads)

    def _move_decoders(
        self, pool: Pool, uploads: Uploads, weights: Tensor, sketches: Tensor
    ) -> None:
        """Each prototype's becomes the mean of its clients' trained decoders."""
        shares, strengths = self._shares(uploads, weights)
        updates, moved = [upload["decoder"] for upload in uploads.values()], {}
        for m, (id, old) in enumerate(pool.prototypes.items()):
            if strength := float(strengths[m]):
                own, strength = shares[:, m].tolist(), strength if old["experience"] else 1
                step = self.optimise("decoder", combine(own, updates), id)
                decoder = step.add_(pool.decoder_of(dict(zip(uploads, own, strict=True))))
                moved[id] = Prototype(
                    decoder=decoder if strength == 1 else old["decoder"].lerp(decoder, strength),
                    sketch=old["sketch"].lerp(shares[:, m] @ sketches, strength),
                    experience=old["experience"] + float(weights[:, m].sum()),
                    origin=old["origin"],
                )
        pool.prototypes |= moved

    def _shares(self, uploads: Uploads, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Each client's share of each prototype, by attention and data, and how fully it moves.

        With less than one whole client's attention it moves only that far, so that a glance
        cannot overwrite what an idle prototype knows.
        """
        sizes = weights.new_tensor([self.last_weights.get(client, 1) for client in uploads])
        return pga.normalise((weights.T * sizes), "l1").T, weights.sum(0).clamp(max=1)

    def _observe(
        self,
        pool: Pool,
        before: dict[int, Prototype],
        vectors: dict[int, Tensor],
        attention: pga.Attention,
        clients: list[int],
    ) -> None:
        usage = dict(zip(vectors, apa.usage(attention.full).tolist(), strict=True))
        chosen = {
            id: [client for client, chose in zip(clients, column, strict=True) if chose]
            for id, column in zip(vectors, attention.selected.T.tolist(), strict=True)
        }
        self.observation.prototypes = [
            {
                "pool": "shared",
                "prototype": id,
                "added": id not in before,
                "pruned": id not in pool.prototypes,
                "usage": usage.get(id, 0.0),
                "clients": chosen.get(id, []),
                "vector": vectors[id] if id in vectors else pga.normalise(before[id]["sketch"]),
            }
            for id in sorted({*before, *vectors})
        ]

    @cached_property
    def _sketch(self) -> Sketch:
        rng = generator(self.federation.seed, "fedtap sketch")
        return Sketch(rng, self.initial.layout("decoder").values(), self.options.d)
