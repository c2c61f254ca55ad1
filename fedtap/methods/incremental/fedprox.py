"""FedProx (Li et al., 2020) on a whole classifier."""

from pydantic import NonNegativeFloat
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.proximal import drift
from fedtap.methods.incremental.fedavg import FedAvg
from fedtap.models.learner import Batch
from fedtap.models.network import Output


class FedProx(FedAvg):
    class Options(FedAvg.Options):
        mu: NonNegativeFloat = 0.001
        """μ, in (μ/2)‖θ − θ⁰‖²."""

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor:
        return self.options.mu * drift(client.learner, client.start)
