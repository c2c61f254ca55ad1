"""The base of methods whose server inverts the global model to stand in for old data."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor

from fedtap.data.augment import MEAN, STD
from fedtap.errors import InputError
from fedtap.methods.blocks.generator import COARSEST, Generator
from fedtap.methods.incremental.taught import Taught
from fedtap.methods.messages import Message
from fedtap.models.batch_norm import layers, recording


class Replaying(Taught):
    class Options(Taught.Options):
        noise_width: PositiveInt = 256
        """Channels of the generator's 4×4 input."""
        image_size: int = Field(default=32, ge=COARSEST)
        """Of synthetic images, which are then brought to `data.size`."""

    options: Options

    def invert(self) -> Message:
        """What clients replay from, made from the teacher."""
        raise NotImplementedError

    def check(self) -> None:
        if not layers(self.fresh_network()):
            raise InputError(
                f"method.name={self.options.name}: it matches batch-norm statistics, and the "
                "encoder has none. Train one that has, as with model.encoder=resnet18."
            )

    def open_round(
        self, round: int, participants: Sequence[int], arrivals: Sequence[int]
    ) -> dict[int, Message]:
        downloads, state = super().open_round(round, participants, arrivals), self.state
        stage = self.curriculum.stage(round)
        if self.curriculum.old(round).any() and state.get("stage") != stage:
            self.teach_with_global(round)
            state |= {"stage": stage, "replay": self.invert(), "supplied": []}
        for client in participants:
            if client not in state.get("supplied", [client]):
                downloads[client] = downloads.get(client, {}) | state["replay"]
                state["supplied"].append(client)
        return downloads

    def generator(self) -> Generator:
        return Generator(self.options.noise_width, (self.options.image_size,) * 2)

    def noise(self, count: int) -> Tensor:
        return torch.randn(count, self.options.noise_width, COARSEST, COARSEST)

    def as_real(self, images: Tensor) -> Tensor:
        """Images in [0, 1], resized and normalised as real ones are."""
        mean, std = images.new_tensor([MEAN, STD])[..., None, None]
        return (F.interpolate(images, self.federation.size, mode="bilinear") - mean) / std

    def consult(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The teacher's logits of the old classes, and the input of each batch-norm layer."""
        with recording(self.teacher) as maps:
            logits = self.teacher(self.as_real(images)).prediction
        return logits[:, self.teacher.seen], maps
