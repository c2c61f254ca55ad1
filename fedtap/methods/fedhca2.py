"""FedHCA² (Lu et al., 2024): conflict-averse encoder updates and cross-attention for decoders.

Learned hyper weights say how much of each a client takes: α for the encoder, β per decoder layer.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from pydantic import NonNegativeFloat
from scipy.optimize import minimize
from torch import Tensor

from fedtap.methods.messages import STEP, Message, Uploads
from fedtap.methods.personalised import Personalised
from fedtap.methods.vectors import combine, gram
from fedtap.models.flat import dot
from fedtap.settings import Share

GUARD = 1e-8
MOMENTUM, WEIGHT_DECAY = 0.9, 1e-4


def conflict_averse(products: Tensor, c: float) -> Tensor:
    """The updates' weights in U = (g + c‖g‖·g_w/‖g_w‖) / (1 + c²), from their inner products.

    g is their mean, and w minimises ⟨g_w, g⟩ + c‖g‖‖g_w‖ on the simplex.
    """
    matrix = products.numpy() / (float(products.diagonal().mean()) or 1)
    uniform = np.full(len(matrix), 1 / len(matrix))

    def length(w: np.ndarray) -> float:
        return math.sqrt(w @ matrix @ w + GUARD)

    along, radius = matrix @ uniform, c * length(uniform)
    w = minimize(
        lambda w: w @ along + radius * length(w),
        uniform,
        jac=lambda w: along + radius * matrix @ w / length(w),
        method="SLSQP",
        bounds=[(0, 1)] * len(matrix),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        tol=1e-10,
    ).x
    return torch.from_numpy((uniform + radius * w / length(w)) / (1 + c**2))


def cross_attention(updates: Sequence[Tensor], tensors: Sequence[slice]) -> list[Tensor]:
    """A_i = Σ_j softmax_j(⟨Δ_i, Δ_j⟩/√n)·Δ_j, for each parameter tensor by itself."""
    attended = [torch.empty_like(update) for update in updates]
    for where in tensors:
        rows = torch.stack([update[where] for update in updates])
        attention = (rows @ rows.T / math.sqrt(rows.shape[1])).softmax(dim=1)
        for result, weights in zip(attended, attention, strict=True):
            torch.mv(rows.T, weights, out=result[where])
    return attended


class FedHCA2(Personalised):
    """Clients train plainly and stay personalised.

    One with several tasks counts once among the encoders, and once per task among the decoders.
    """

    class Options(Personalised.Options):
        c: NonNegativeFloat = 0.4
        """How far U may turn from the mean update."""
        alpha: Share = 0.1
        beta: Share = 0.1
        hyper_lr: NonNegativeFloat = 0.01

    options: Options
    shares = ("encoder", "decoder")

    def prepare(self) -> None:
        super().prepare()
        clients = len(self.federation.client_tasks)
        # A row per client: α, then each layer's β.
        start = [self.options.alpha] + [self.options.beta] * len(self._layers)
        self.state["hyper"] = torch.tensor([start] * clients, dtype=torch.float64)
        self.state["momentum"] = torch.zeros_like(self.state["hyper"])
        self.state["previous"] = {"round": 0, "averse": None, "attended": {}}

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        self._learn(round, uploads)
        ids_of: dict[int, list[int]] = {}
        for id in uploads:
            ids_of.setdefault(self.federation.client_of(id), []).append(id)
        encoders = [uploads[ids[0]]["encoder"] for ids in ids_of.values()]
        averse = combine(conflict_averse(gram(encoders), self.options.c), encoders)
        decoders = [upload["decoder"] for upload in uploads.values()]
        tensors = list(self.initial.layout("decoder").values())
        attended = dict(zip(uploads, cross_attention(decoders, tensors), strict=True))
        self.state["previous"].update(round=round, averse=averse, attended=attended)

        alike: dict[tuple[str, ...], list[int]] = {}
        for client, ids in ids_of.items():
            alike.setdefault(tuple(self.federation.client_tasks[id] for id in ids), []).append(
                client
            )
        downloads = {}
        for clients in alike.values():
            firsts = [ids_of[client][0] for client in clients]
            common = self.average("encoder", {id: uploads[id] for id in firsts})
            for client in clients:
                alpha = float(self.state["hyper"][client, 0])
                encoder = self.optimise("encoder", common.add(averse, alpha=alpha), client, firsts)
                self.state["offsets"][client].add_(encoder)
                for id in ids_of[client]:
                    decoder = self._decoder_step(id, uploads[id]["decoder"], attended[id])
                    downloads[id] = {"encoder" + STEP: encoder, "decoder" + STEP: decoder}
        return downloads

    def _decoder_step(self, id: int, update: Tensor, attended: Tensor) -> Tensor:
        step = update.clone()
        for where, beta in zip(self._layers, self.state["hyper"][id, 1:].tolist(), strict=True):
            step[where].add_(attended[where], alpha=beta)
        return self.optimise("decoder", step, id)

    def _learn(self, round: int, uploads: Uploads) -> None:
        """One SGD step, with the negated new update as the gradient of the last aggregation."""
        previous = self.state["previous"]
        agreements: dict[tuple[int, int], float] = {}
        for id, upload in uploads.items():
            if previous["round"] == round - 1 and id in previous["attended"]:
                client, attended = self.federation.client_of(id), previous["attended"][id]
                agreements[client, 0] = dot(previous["averse"], upload["encoder"])
                for layer, at in enumerate(self._layers, 1):
                    agreements[id, layer] = dot(attended[at], upload["decoder"][at])
        if agreements:
            where, hyper = tuple(torch.tensor([*agreements]).T), self.state["hyper"]
            gradient = WEIGHT_DECAY * hyper[where] - hyper.new_tensor([*agreements.values()])
            self.state["momentum"][where] = step = (
                MOMENTUM * self.state["momentum"][where] + gradient
            )
            hyper[where] = (hyper[where] - self.options.hyper_lr * step).clamp(0, 1)
        previous.update(averse=None, attended={})  # freed before their successors are made

    @cached_property
    def _layers(self) -> list[slice]:
        """Where each of the decoder's layers lies: its weight together with its bias."""
        layers: dict[str, slice] = {}
        for name, where in self.initial.layout("decoder").items():
            layer = name.rpartition(".")[0]
            layers[layer] = slice(layers.get(layer, where).start, where.stop)
        return list(layers.values())
