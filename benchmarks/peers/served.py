"""A method of fedtap's as a peer's aggregation, so that the peer computes the same."""

import torch
from torch import Tensor

from benchmarks.peers.client import Trial, Weights, weights_of
from fedtap.members import Member
from fedtap.methods.fedtap.method import HALFWAY
from fedtap.methods.messages import Upload


class Served:
    """Holds each client's shared weights between its rounds."""

    def __init__(self, trial: Trial) -> None:
        self._method, self._trial, self._form = trial.method, trial, weights_of(trial.shared())
        self._held: dict[int, dict[str, Tensor]] = {}
        self._trained: dict[int, dict[str, Tensor]] = {}
        self._method.prepare()

    def download(self, member: Member) -> Weights:
        """What it starts its next round with."""
        flat = self._held.get(member.id) or self._method.welcome(member.id)
        return {
            name: _from_flat(flat[part][where], self._form[name])
            for part in self._method.shares
            for name, where in self._method.initial.layout(part).items()
        }

    def upload(self, member: Member, weights: Weights) -> None:
        self._trained[member.id] = {
            part: torch.cat([_to_flat(weights[name]) for name in self._method.initial.layout(part)])
            for part in self._method.shares
        }

    def aggregate(self, round: int) -> None:
        method, uploads = self._method, {}
        for id, trained in sorted(self._trained.items()):
            start = self._held.get(id) or method.welcome(id)
            uploads[id] = Upload({part: trained[part] - start[part] for part in trained})
        method.arrived, self._held = uploads, {}
        for id, message in method.aggregate(round, uploads).items():
            if HALFWAY in message:
                message["decoder"] = self._trained[id]["decoder"].lerp(message["decoder"], 0.5)
            if not self._trial.problem.members[id].goes_away_after(round):
                self._held[id] = message
        self._trained = {}


def _to_flat(weight: Tensor) -> Tensor:
    """fedtap keeps a kernel's channels last."""
    return (weight.movedim(1, -1) if weight.ndim == 4 else weight).flatten()


def _from_flat(values: Tensor, like: Tensor) -> Tensor:
    if like.ndim == 4:
        return values.view(like.movedim(1, -1).shape).movedim(-1, 1)
    return values.view_as(like)
