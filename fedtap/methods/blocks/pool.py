"""The key–value pool of Learning to Prompt (Wang et al., 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class KeyValuePool(nn.Module):
    """Each query picks, for itself, the value whose key is closest in cosine."""

    def __init__(self, key_width: int, values: Tensor) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.empty(len(values), key_width).uniform_(-1, 1))
        self.values = nn.Parameter(values)

    def forward(self, queries: Tensor) -> Tensor:
        """B×key_width → one value per query."""
        with torch.no_grad():
            best = self._cosines(queries).argmax(dim=1)
        return self.values.index_select(0, best)

    def key_loss(self, queries: Tensor) -> Tensor:
        """The mean of 1 − cos between each query and its key. Only the keys learn from it."""
        return 1 - self._cosines(queries).max(dim=1).values.mean()

    def _cosines(self, queries: Tensor) -> Tensor:
        with torch.autocast(queries.device.type, enabled=False):
            return F.normalize(queries.detach().float()) @ F.normalize(self.keys).T
