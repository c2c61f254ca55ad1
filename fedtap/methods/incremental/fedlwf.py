"""FedAvg with Learning without Forgetting (Li and Hoiem, 2017) on each client."""

from pydantic import NonNegativeFloat
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.incremental.base import classifier
from fedtap.methods.incremental.taught import Taught
from fedtap.models.learner import Batch
from fedtap.models.network import Output


class FedLwF(Taught):
    """Distils the old classes' logits on the current images."""

    class Options(Taught.Options):
        distillation_weight: NonNegativeFloat = 3.0

    options: Options

    def remember(self, client: Client, batch: Batch, output: Output) -> Tensor:
        forgotten = self.distil_old(classifier(client), output.features[-1], batch.images)
        return self.options.distillation_weight * forgotten
