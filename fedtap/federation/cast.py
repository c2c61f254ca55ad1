"""The clients, tasks, networks and method that a scenario describes. No data is touched."""

import re
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from fedtap.data.curriculum import Curriculum
from fedtap.errors import InputError
from fedtap.federation.scenario import Scenario
from fedtap.federation.timeline import members
from fedtap.methods.base import Federation, Method
from fedtap.models.classifier import Classifier
from fedtap.models.network import Network, initial_encoder, initial_network, seeded
from fedtap.models.settings import EncoderSettings
from fedtap.tasks import TASKS
from fedtap.tasks.base import Task

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone


class Cast:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.members = members(scenario)
        self.curriculum: Curriculum | None = None
        if stages := scenario.stages:
            self.curriculum = Curriculum(stages, scenario.clients, scenario.rounds, scenario.seed)
        self.tasks = {name: _make_task(scenario, name, self.curriculum) for name in scenario.tasks}

    def method(self) -> Method:
        scenario = self.scenario
        method = scenario.methods[scenario.method.name]
        if method.pooled if self.curriculum else method.needs_stages:
            raise InputError(
                f"method.name={scenario.method.name}: it does not apply to this scenario. "
                f"These do: {', '.join(scenario.methods.bundled)}."
            )
        return method(scenario.method, self.federation())

    def federation(self) -> Federation:
        scenario, client_tasks = self.scenario, [member.task for member in self.members]
        return Federation(
            scenario.seed,
            scenario.rounds,
            self.tasks,
            client_tasks,
            self.network,
            scenario.data.size,
            self.curriculum,
            self.backbone,
            is_due=lambda client, round: self.members[client].is_due(round),
        )

    def network(self, task: str) -> Network:
        scenario, names = self.scenario, list(self.tasks)
        if self.curriculum:
            return self._classifier(self.curriculum.outputs)
        place = names.index(task), len(names), self.tasks[task].outputs
        return initial_network(scenario.model, scenario.data.size, scenario.seed, *place)

    def backbone(self) -> "Backbone":
        """`model.encoder`, frozen: the same object on every call."""
        return self._backbone

    @property
    def has_vit(self) -> bool:
        from fedtap.models.backbone import is_vit  # importing timm takes seconds

        return is_vit(self.scenario.model.encoder)

    @property
    def trained_encoder(self) -> EncoderSettings:
        """What a method without a frozen backbone trains."""
        model, stages = self.scenario.model, self.scenario.stages
        return stages.convnet if stages and stages.convnet and self.has_vit else model

    def _classifier(self, outputs: int) -> Classifier:
        scenario, model = self.scenario, self.trained_encoder
        try:
            encoder = initial_encoder(
                model.encoder, model.pretrained, scenario.data.size, scenario.seed
            )
        except InputError as error:
            group = "model" if model is scenario.model else "stages.convnet"
            raise InputError(re.sub(r"\bmodel\.(?=\w+=)", f"{group}.", str(error))) from None
        with seeded(scenario.seed, "decoder"):
            return Classifier(deepcopy(encoder), encoder.channels[-1], outputs)

    @cached_property
    def _backbone(self) -> "Backbone":
        from fedtap.models.backbone import Backbone

        scenario, model = self.scenario, self.scenario.model
        if not self.has_vit:
            raise InputError(
                f"model.encoder={model.encoder}: {scenario.method.name} needs one of timm's vision "
                "transformers, such as vit_base_patch16_224.augreg_in21k."
            )
        with seeded(scenario.seed, "encoder"):
            return Backbone(model.encoder, model.pretrained, scenario.data.size)


def _make_task(scenario: Scenario, name: str, curriculum: Curriculum | None) -> Task:
    settings, label = scenario.tasks[name], scenario.source.labels[scenario.label_of(name)]
    if curriculum:
        label = replace(label, classes=tuple(map(str, range(curriculum.outputs))))
    kind = settings.kind or label.kind
    if kind in TASKS.bundled and kind != label.kind:
        raise InputError(f"tasks.{name}.kind={kind}: its label is of kind {label.kind}")
    try:
        task = TASKS[kind]
    except InputError as error:
        raise InputError(f"tasks.{name}.kind={kind}: {error}") from None
    try:
        weight = {"weight": settings.weight} if settings.weight else {}
        return task(label, task.Options.parse({**settings.options, **weight}))
    except InputError as error:
        raise InputError(f"tasks.{name}.options.{error}") from None
