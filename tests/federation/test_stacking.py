"""Stacked clients end as they would one by one, and to the bit whoever is stacked with them."""

import pytest
import torch

from fedtap.config.layers import load_scenario
from fedtap.federation import stacking
from fedtap.federation.executor import LocalExecutor
from fedtap.federation.jobs import GetState, Train
from fedtap.federation.planner import Planner

MANY = ["clients_per_task=21", "data.holdout=0", "train.batch_size=3", "train.precision=float32"]
KINDS = [
    "data.imbalance=0.2 train.epochs=2",
    "model.encoder=lenet-grey data.size=[28,28] train.momentum=0.9 tasks.class.weight=2",
    "train.optimizer=adamw train.lr=0.001 train.reset_optimizer=false data.augment.flip=true",
]


def trained(problem, *calls):
    """Each client's loss and state after two rounds, with so many clients in a call."""
    executor, losses = LocalExecutor(problem, "cpu"), {}
    for round in (1, 2):
        for ids in calls:
            answers = executor.run(round, {id: Train((id,)) for id in ids})
            losses |= {id: answer.loss for id, answer in answers.items()}
    return losses, executor.run(2, dict.fromkeys(losses, GetState()))


@pytest.mark.parametrize("kind", KINDS)
def test_stacks_change_only_the_rounding_and_their_company_nothing(kind, classes, monkeypatch):
    problem = Planner().problem(load_scenario(classes, [*MANY, *kind.split()]))
    assert stacking.is_stacked(problem)
    together = trained(problem, range(21))
    apart = trained(problem, [20], range(19, 12, -1), range(1, 13, 2), range(0, 13, 2))
    torch.testing.assert_close(apart, together, atol=0, rtol=0)
    monkeypatch.setattr(stacking, "FEWEST_CLIENTS", 22)
    torch.testing.assert_close(trained(problem, range(21)), together, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "setting",
    ["method.name=fedprox", "method.name=scaffold", "model.encoder=small", "clients_per_round=19"],
)
def test_other_methods_models_and_few_clients_are_not_stacked(setting, classes):
    assert not stacking.is_stacked(Planner().problem(load_scenario(classes, [*MANY, setting])))
