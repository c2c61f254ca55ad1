"""Flower's ClientApp. What lasts between rounds lives in `Context.state`, as Flower requires."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from benchmarks.peers.client import Client, Trial, assign, weights_of
from benchmarks.peers.outcome import Values
from fedtap.models.network import Network

app = ClientApp()


@app.train()
def train(message: Message, context: Context) -> Message:
    client, config = _restore(message, context), message.content["config"]
    values = client.play(config["round"])
    if not _is_stateless(client.trial):
        _keep(client, context)
    return _reply(message, values, arrays=ArrayRecord(client.shared))


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    client, config = _restore(message, context), message.content["config"]
    return _reply(message, client.revisit(config["round"]))


def _reply(message: Message, values: Values, **records: ArrayRecord) -> Message:
    equal_weight = MetricRecord({"num-examples": 1})
    content = RecordDict({"values": ConfigRecord(values), "metrics": equal_weight, **records})
    return Message(content, reply_to=message)


@lru_cache(maxsize=1)
def _opened(file: str, name: str) -> tuple[Trial, dict[str, Network]]:
    """An actor keeps the trial and one network per task, and does not rebuild them per message."""
    trial = Trial(Path(file), name)
    return trial, {task: trial.network(task) for task in trial.problem.tasks}


def _is_stateless(trial: Trial) -> bool:
    return trial.scenario.problem_kind == "classification"


def _restore(message: Message, context: Context) -> Client:
    config = message.content["config"]
    trial, networks = _opened(config["file"], config["trial"])
    member = trial.problem.members[config["client"]]
    if _is_stateless(trial):
        client = Client(trial, member, networks[member.task])
    elif config["round"] == member.first:
        client = Client(trial, member, trial.network(member.task))
    else:
        client = Client(trial, member, networks[member.task])
        assign(weights_of(client.network), context.state["private"].to_torch_state_dict())
        moments: dict[int, dict] = defaultdict(dict)
        for label, tensor in context.state["optimiser"].to_torch_state_dict().items():
            index, name = label.split()
            moments[int(index)][name] = tensor
        client.optimiser.load_state_dict(client.optimiser.state_dict() | {"state": moments})
    assign(client.shared, message.content["arrays"].to_torch_state_dict())
    return client


def _keep(client: Client, context: Context) -> None:
    weights, states = weights_of(client.network), client.optimiser.state_dict()["state"]
    private = {name: weight for name, weight in weights.items() if name not in client.shared}
    moments = {f"{i} {name}": t for i, state in states.items() for name, t in state.items()}
    context.state["private"] = ArrayRecord(private)
    context.state["optimiser"] = ArrayRecord(moments) if moments else ArrayRecord()
