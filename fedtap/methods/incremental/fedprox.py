"""FedProx (Li et al., 2020) on a whole classifier."""

from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.proximal import drift
from fedtap.methods.incremental.fedavg import FedAvg
from fedtap.methods.incremental.settings import FedProxSettings
from fedtap.models.learner import Batch
from fedtap.models.network import Output


class FedProx(FedAvg):
    Options = FedProxSettings
    options: FedProxSettings

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor:
        return self.options.mu * drift(client.learner, client.start)
