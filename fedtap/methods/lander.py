"""LANDER (Tran et al., 2024) for dense prediction: text anchors and data-free replay."""

from collections.abc import Sequence
from functools import cached_property, partial

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fedtap.errors import InputError
from fedtap.methods.base import Client
from fedtap.methods.blocks import concepts, text
from fedtap.methods.blocks.anchoring import (
    Head,
    encode,
    label_losses,
    level,
    random_grids,
    replay_loss,
)
from fedtap.methods.blocks.distillation import Teacher
from fedtap.methods.blocks.generator import Generator, moments, statistics_loss
from fedtap.methods.fedavg import Averaging
from fedtap.methods.messages import Message, Uploads
from fedtap.models.encoder import Encoder
from fedtap.models.learner import Batch
from fedtap.models.network import Network, Output

CLASS_WEIGHT, STATISTICS_MOMENTUM = 0.5, 0.1
ANCHORS, PROJECTION = "anchors/", "projection/"


class LANDER(Averaging):
    """Averages encoders, and projections within each task. Synthetic image i is of task i mod T."""

    class Options(Averaging.Options):
        text_model: str = "sentence-transformers/all-MiniLM-L6-v2"
        radius: PositiveFloat = 0.015
        bounding_weight: NonNegativeFloat = 5.0
        replay_weight: NonNegativeFloat = 1.0
        temperature: PositiveFloat = 2.0
        images: PositiveInt = 256
        image_size: PositiveInt = 128
        """Of synthetic images, or `data.size` where that is smaller."""
        generator_batch: PositiveInt = 32
        generator_steps: PositiveInt = 40
        warm_up_batches: NonNegativeInt = 2

    options: Options
    shares = ("encoder", "projection")
    reports = ("moments",)
    needs = "label maps"

    def check(self) -> None:
        for name, task in self.federation.tasks.items():
            if not concepts.phrases(task.label):
                raise InputError(f"tasks.{name}: lander needs the names of its label's classes")
        if self._synthetic_size != self.federation.size:
            try:
                encode(self._teacher.module, torch.zeros(1, 3, *self._synthetic_size))
            except Exception as error:
                raise InputError(
                    f"method.image_size={self.options.image_size}: model.encoder cannot take such "
                    f"images ({error}). Set it to {max(self.federation.size)}."
                ) from error
        text.load(self.options.text_model)

    def downloads(self) -> dict[str, str]:
        return {self.options.text_model: text.fingerprint(self.options.text_model)}

    def group(self, client: int, part: str) -> str:
        return self.federation.client_tasks[client] if part == "projection" else "all"

    def prepare(self) -> None:
        super().prepare()
        embed, tasks = partial(text.embed, self.options.text_model), self.federation.tasks
        names = embed([concepts.TASK_NAMES.get(name, name) for name in tasks]) * text.WIDTH**0.5
        self.state |= {"names": dict(zip(tasks, names, strict=True)), "active": [], "trained": {}}
        self.state |= {"shelf": {}, "versions": {}, "sent": {}}
        for name, task in tasks.items():
            self._shelve(ANCHORS + name, text.spread_out(embed(concepts.phrases(task.label))), 0)

    def open_round(
        self, round: int, participants: Sequence[int], arrivals: Sequence[int]
    ) -> dict[int, Message]:
        tasks = enumerate(self.federation.client_tasks)
        active = sorted({task for client, task in tasks if self.federation.is_due(client, round)})
        if self.state["trained"] and active != self.state["active"]:
            self._snapshot(round)
        self.state["active"] = active
        downloads = super().open_round(round, participants, arrivals)
        return {
            client: downloads.get(client, {}) | self._lacking(client) for client in participants
        }

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        self.state["moments"] = self.average("moments", uploads)
        self.state["trained"] |= {self.federation.client_tasks[client]: round for client in uploads}
        return super().aggregate(round, uploads)

    def _shelve(self, name: str, value: Tensor, version: int) -> None:
        self.state["shelf"][name], self.state["versions"][name] = value, version

    def _lacking(self, client: int) -> Message:
        """What the client needs from the shelf, and does not hold in its latest version."""
        shelf, task = self.state["shelf"], self.federation.client_tasks[client]
        message = {} if client in self.state["sent"] else {"name": self.state["names"][task]}
        sent = self.state["sent"].setdefault(client, {})
        unused = {ANCHORS + t for t in self.federation.tasks if PROJECTION + t not in shelf}
        for name, version in self.state["versions"].items():
            if sent.get(name) != version and name not in unused - {ANCHORS + task}:
                message[name], sent[name] = shelf[name], version
        return message

    def _snapshot(self, round: int) -> None:
        """Freeze the global model as the teacher, and synthesise images that it knows."""
        options, size = self.options, self._synthetic_size
        self._shelve("teacher", self.state["encoder"]["all"], round)
        self._teacher.load(self.state["encoder"]["all"])
        for task, latest in self.state["trained"].items():
            self._shelve(PROJECTION + task, self.state["projection"][task], latest)
        generator, batches = Generator(text.WIDTH, size), []
        indices = list(torch.arange(options.images).split(options.generator_batch))
        for batch in indices[:1] * options.warm_up_batches + indices:
            heads = self._heads(self.state["shelf"], batch)
            codes, labels = random_grids(heads, size)
            loss = partial(self._synthesis_loss, heads, labels)
            batches.append(generator.synthesise(codes, loss, options.generator_steps))
        images = torch.cat(batches[options.warm_up_batches :])
        self._shelve("images", (255 * images).round().byte().contiguous(), round)

    def _synthesis_loss(self, heads: list[Head], labels: Tensor, images: Tensor) -> Tensor:
        """L_stat + 0.5·CE + 5B."""
        encoder, options = self._teacher.module, self.options
        maps, at = encode(encoder, images), level(encoder)
        cells = concepts.at_centres(labels, maps[at].shape[2:], encoder.strides[at])
        surprise, bounding = label_losses(heads, maps[at], cells, options.radius)
        unlike = statistics_loss(maps, self.state["moments"])
        return unlike + CLASS_WEIGHT * surprise + options.bounding_weight * bounding

    def _heads(self, held: Message, images: Tensor) -> list[Head]:
        """The teacher's projection and the anchors for each of these synthetic images."""
        tasks = [task for task in self.federation.tasks if PROJECTION + task in held]
        chosen = [tasks[index % len(tasks)] for index in images.tolist()]
        return [Head(held[PROJECTION + task], held[ANCHORS + task]) for task in chosen]

    @property
    def _synthetic_size(self) -> tuple[int, int]:
        height, width = (min(side, self.options.image_size) for side in self.federation.size)
        return height, width

    @cached_property
    def _teacher(self) -> Teacher[Encoder]:
        """Scratch space, loaded before each use."""
        return Teacher(self.initial_network(self.federation.client_tasks[0]).encoder)

    def build(self, task: str) -> Network:
        network = super().build(task)
        encoder, width = network.encoder, network.decoder.embed(network.task).shape[1]
        network.projection = nn.Linear(encoder.channels[level(encoder)], text.WIDTH)
        network.task = torch.zeros(1, text.WIDTH)  # the server sends the name's embedding
        network.decoder.embed = nn.Sequential(nn.Linear(text.WIDTH, width))
        return network

    def receive(self, client: Client, message: Message) -> None:
        super().receive(client, message)
        if "name" in message:
            client.learner.network.task.copy_(client.memory.pop("name"))

    def train(self, client: Client) -> float:
        if "teacher" in client.memory:
            self._teacher.load(client.memory["teacher"])
        return super().train(client)

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor:
        memory, network = client.memory, client.learner.network
        current = moments([map_.detach() for map_ in output.features])
        memory["moments"] = memory.get("moments", current).lerp(current, STATISTICS_MOMENTUM)

        at, anchors = level(network.encoder), memory[ANCHORS + client.task_name]
        f = network.get_submodule("projection")(output.features[at].float().movedim(1, -1))
        pixels = concepts.classes(client.learner.task.label, batch.target)
        cells = concepts.at_centres(pixels, f.shape[1:3], network.encoder.strides[at])
        errors = (f - anchors[cells]).square().mean(dim=-1)
        bounding = text.bounding(errors, cells != concepts.NONE, self.options.radius)
        replay = self._replay(client, len(batch.images)) if "teacher" in memory else 0
        return self.options.bounding_weight * bounding + self.options.replay_weight * replay

    def _replay(self, client: Client, count: int) -> Tensor:
        """KD + feature MSE on synthetic images, through the teacher's frozen projections."""
        drawn = torch.randperm(len(client.memory["images"]))[:count]
        images, heads = client.memory["images"][drawn] / 255, self._heads(client.memory, drawn)
        encoders = client.learner.network.encoder, self._teacher.module
        with client.learner.autocast():
            student, teacher = (encode(encoder, images)[level(encoder)] for encoder in encoders)
        return replay_loss(heads, student, teacher, self.options.radius, self.options.temperature)

    def upload(self, client: Client) -> Message:
        return super().upload(client) | {"moments": client.memory["moments"]}
