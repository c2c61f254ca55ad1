"""FedTA's class prototypes: how the server selects them, and how clients are drawn to them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

Class = TypeVar("Class")


class Choice(NamedTuple):
    prototype: Tensor
    similarity: float
    """Its mean cosine with all candidates, where those of its own class count as 1."""


def select_best(candidates: Mapping[Class, Sequence[Tensor]]) -> dict[Class, Choice]:
    """For each class, the candidate least like those of the others. The first wins a tie."""
    counts = [len(own) for own in candidates.values()]
    rows = F.normalize(torch.stack([row for own in candidates.values() for row in own]).double())
    owner = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    similarity = (rows @ rows.T).masked_fill(owner[:, None] == owner, 1).mean(dim=1)
    return {
        name: Choice(own[int(means.argmin())].clone(), float(means.min()))
        for (name, own), means in zip(candidates.items(), similarity.split(counts), strict=True)
    }


def no_choices() -> dict[str, Any]:
    """The state of `choose` at the start."""
    return {"prototypes": {}, "frozen": [], "ages": {}}


def choose(
    state: dict[str, Any],
    offers: Mapping[Class, list[Tensor]],
    threshold: float,
    freeze_after: int | None,
) -> None:
    """Best global prototype selection among the offers and the prototypes so far.

    A class freezes for good at a similarity of `threshold`, or after so many rounds of offers.
    """
    prototypes, frozen, ages = (state[key] for key in ("prototypes", "frozen", "ages"))
    offers = {name: offered for name, offered in offers.items() if name not in frozen}
    candidates = {name: [prototype] for name, prototype in prototypes.items()}
    for name, offered in offers.items():
        candidates[name] = offered + candidates.get(name, [])
        ages[name] = ages.get(name, 0) + 1
    chosen = select_best(candidates)
    for name in offers:
        prototypes[name], similarity = chosen[name]
        if similarity <= threshold or ages[name] == freeze_after:
            frozen.append(name)


def contrastive(features: Tensor, prototypes: Tensor, own: Tensor, temperature: float) -> Tensor:
    """InfoNCE on cosines. `own` is the row of `prototypes` that each feature belongs to."""
    return F.cross_entropy(F.normalize(features) @ F.normalize(prototypes).T / temperature, own)
