"""A prototype that no one selects remembers the encoder that its clients last had. Ours alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Memory:
    nearest: dict[int, int] = field(default_factory=dict)
    """The prototype that each client attended to most, when it last took part."""
    encoders: dict[int, Tensor] = field(default_factory=dict)
    """By prototype. Those that fell idle together share one tensor."""

    def of(self, client: int) -> Tensor | None:
        return self.encoders.get(self.nearest.get(client, -1))

    def update(self, nearest: Mapping[int, int], idle: Collection[int], encoder: Tensor) -> None:
        """`nearest` is the participants', and `encoder` the one with which this round began."""
        self.nearest.update(nearest)
        awaited = sorted(set(self.nearest.values()).intersection(idle))
        self.encoders = {id: self.encoders.get(id, encoder) for id in awaited}
