"""The clients, tasks, networks and method that a scenario describes. No data is touched."""

from fedtap.errors import InputError
from fedtap.federation.scenario import Scenario
from fedtap.federation.timeline import members
from fedtap.methods import METHODS
from fedtap.methods.base import Federation, Method
from fedtap.models.network import Network, initial_network
from fedtap.tasks import TASKS
from fedtap.tasks.base import Task


class Cast:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.members = members(scenario)
        self.tasks = {name: _make_task(scenario, name) for name in scenario.tasks}

    def method(self) -> Method:
        scenario, client_tasks = self.scenario, [member.task for member in self.members]
        federation = Federation(
            scenario.seed,
            scenario.rounds,
            self.tasks,
            client_tasks,
            self.network,
            scenario.data.size,
        )
        return METHODS[scenario.method.name](scenario.method, federation)

    def network(self, task: str) -> Network:
        scenario, names = self.scenario, list(self.tasks)
        place = names.index(task), len(names), self.tasks[task].outputs
        return initial_network(scenario.model, scenario.data.size, scenario.seed, *place)


def _make_task(scenario: Scenario, name: str) -> Task:
    settings, label = scenario.tasks[name], scenario.source.labels[scenario.label_of(name)]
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
