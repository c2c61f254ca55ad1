"""TARGET (Zhang et al., 2023): clients distil the old model on images that the server makes."""

from functools import partial

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.descent import descend
from fedtap.methods.blocks.distillation import distil
from fedtap.methods.blocks.generator import statistics_loss
from fedtap.methods.incremental.base import classifier
from fedtap.methods.incremental.replaying import Replaying
from fedtap.methods.messages import Message
from fedtap.models.batch_norm import statistics
from fedtap.models.classifier import Classifier
from fedtap.models.learner import Batch
from fedtap.models.network import Output

STATISTICS_WEIGHT, CLASS_WEIGHT = 10, 0.5
NOISE_RATE, STUDENT_RATE, STUDENT_TEMPERATURE = 0.01, 0.001, 20


def disagreement(teacher: Tensor, student: Tensor) -> Tensor:
    """−L_adv: the mean KL(teacher ‖ student), counting images on whose class the two agree."""
    divergence = F.kl_div(student.log_softmax(1), teacher.log_softmax(1), None, None, "none", True)
    return (divergence.sum(dim=1) * (teacher.argmax(1) == student.argmax(1))).mean()


class TARGET(Replaying):
    class Options(Replaying.Options):
        distillation_weight: NonNegativeFloat = 25.0
        images: PositiveInt = 8000
        """At most this many go to the clients: the latest."""
        batches: PositiveInt = 32
        generator_batch: int = Field(default=256, ge=2)
        generator_steps: PositiveInt = 10
        """For each batch."""
        warm_up_batches: NonNegativeInt = 20
        """Before the student begins to learn, and the generator to work against it."""
        student_steps: PositiveInt = 400
        """After each further batch."""

        def idle(self) -> dict[str, str]:
            return self.idle_if("batches", self.batches <= self.warm_up_batches, "student_steps")

    options: Options

    def invert(self) -> Message:
        options, generator, student = self.options, self.generator(), self.fresh_network()
        made: list[Tensor] = []
        for batch in range(options.batches):
            has_rival = batch >= options.warm_up_batches
            if has_rival and made:
                self._train_student(student, torch.cat(made))
            labels = torch.randint(int(self.teacher.seen.sum()), (options.generator_batch,))
            rival = student.eval().requires_grad_(False) if has_rival else None
            loss = partial(self.synthesis_loss, labels, rival)
            noise = self.noise(options.generator_batch)
            made.append(generator.fit(noise, loss, options.generator_steps, NOISE_RATE))
        return {"images": (255 * torch.cat(made)[-options.images :]).round().byte().contiguous()}

    def synthesis_loss(self, labels: Tensor, student: Classifier | None, images: Tensor) -> Tensor:
        """10·L_stat + 0.5·CE + L_adv. `labels` counts among the old classes."""
        logits, maps = self.consult(images)
        loss = STATISTICS_WEIGHT * statistics_loss(maps, statistics(self.teacher))
        loss = loss + CLASS_WEIGHT * F.cross_entropy(logits, labels)
        return loss - disagreement(logits, self._ask(student, images)) if student else loss

    def remember(self, client: Client, batch: Batch, output: Output) -> Tensor:
        shelf, network = client.memory["images"], classifier(client)
        images = self.as_real(shelf[torch.randint(len(shelf), (len(batch.target),))] / 255)
        forgotten = self.distil_old(network, network.encode(images)[-1], images)
        return self.options.distillation_weight * forgotten

    def _train_student(self, student: Classifier, images: Tensor) -> None:
        def loss(some: Tensor) -> Tensor:
            known, _ = self.consult(images[some])
            return distil(self._ask(student, images[some]), known, STUDENT_TEMPERATURE)

        draws = torch.randint(
            len(images), (self.options.student_steps, self.options.generator_batch)
        )
        descend(student.train().requires_grad_(), draws, loss, STUDENT_RATE)

    def _ask(self, student: Classifier, images: Tensor) -> Tensor:
        return student(self.as_real(images)).prediction[:, self.teacher.seen]
