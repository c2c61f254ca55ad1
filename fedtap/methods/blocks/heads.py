"""A head that leaves a copy of itself behind in each stage."""

from copy import deepcopy

from torch import Tensor, nn


class StageHeads(nn.Module):
    def __init__(self, head: nn.Module, stages: int) -> None:
        super().__init__()
        self.latest = head
        self.kept = nn.ModuleList(deepcopy(head).requires_grad_(False) for _ in range(stages))

    def keep(self, stage: int) -> None:
        self.kept[stage].load_state_dict(self.latest.state_dict())

    def forward(self, features: Tensor, stage: int | None = None) -> Tensor:
        return (self.latest if stage is None else self.kept[stage])(features)
