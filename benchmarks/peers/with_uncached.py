"""The plain loop, without fedtap's cache of a frozen backbone's maps."""

from unittest.mock import patch

from benchmarks.peers import with_loop
from benchmarks.peers.client import Trial
from benchmarks.peers.outcome import Outcome
from fedtap.models.frozen import FrozenBackbone


def run(trials: list[Trial], cores: int) -> Outcome:
    """It runs the backbone on whole batches, as anyone would."""

    def forward(self: FrozenBackbone, images):
        return [map_.permute(0, 3, 1, 2).float() for map_ in self._compute(images)]

    with patch.object(FrozenBackbone, "forward", forward):
        return with_loop.run(trials, cores)
