"""FedProx (Li et al., 2020): FedAvg whose clients are held near the round's global weights."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.proximal import proximal
from fedtap.methods.fedavg import FedAvg
from fedtap.models.learner import Batch
from fedtap.models.network import Output


class FedProx(FedAvg):
    """Adds (μ/2)‖θ − θ⁰‖² over the encoder and the decoder."""

    class Options(FedAvg.Options):
        mu: NonNegativeFloat = 0.001

    options: Options

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor:
        distances = [proximal(client.learner, *start) for start in client.start.items()]
        return self.options.mu * torch.stack(distances).sum()
