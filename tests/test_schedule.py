import math

import pytest

from fedtap.config import presence
from fedtap.config.layers import load_scenario
from fedtap.members import learning_rate, members
from fedtap.optimisers.settings import TrainSettings


@pytest.mark.parametrize(
    ("rounds", "inactive", "left", "new"),
    [
        (50, ((1, 15), (36, 50)), 20, 31),
        (100, ((1, 30), (71, 100)), 40, 61),
        (5, ((1, 2), (5, 5)), 2, 4),
    ],
)
def test_named_states_give_table_8(rounds, inactive, left, new):
    assert presence.ranges("inactive", rounds) == inactive
    assert presence.ranges("left", rounds) == ((1, left),)
    assert presence.ranges("new", rounds) == ((new, rounds),)


def test_every_state_exists_from_three_rounds_on():
    for rounds in range(3, 200):
        states = [presence.state(presence.ranges(s, rounds), rounds) for s in presence.STATES]
        assert tuple(states) == presence.STATES


def test_touching_ranges_are_one():
    scenario = load_scenario("quick", ["tasks.sal=[[6,9],[1,5],[20,30]]"])
    assert scenario.tasks["sal"].presence == ((1, 9), (20, 30))


def test_a_client_overrides_its_task_which_overrides_the_scenario():
    overrides = ["tasks={sal: active, edge: active}", "dropout=0.5", "tasks.sal.dropout=0"]
    _, edge, sal, late = members(
        load_scenario("quick", [*overrides, "tasks.sal.clients.1.presence=new"])
    )
    assert sal.present == list(range(1, 51)) and late.present == list(range(31, 51))
    assert {1, 50} < set(edge.present) and 15 < len(edge.present) < 35


def test_the_rate_warms_up_in_equal_steps_and_falls_by_a_cosine():
    rates = [learning_rate(TrainSettings(), round, 50) for round in range(1, 51)]
    assert rates[:6] == pytest.approx([2e-5, 4e-5, 6e-5, 8e-5, 1e-4, 1e-4])
    assert rates[20] == pytest.approx(1.25e-6 + 0.75 * 98.75e-6)  # a third of the way: cos = ½
    assert rates[49] == pytest.approx(1.25e-6 + 98.75e-6 * (1 + math.cos(math.pi * 44 / 45)) / 2)


@pytest.mark.parametrize(
    ("clock", "expected"), [("global", learning_rate(TrainSettings(lr=1), 31, 50)), ("client", 0.5)]
)
def test_a_late_joiner_follows_the_chosen_clock(clock, expected):
    scenario = load_scenario("quick", ["tasks={sal: new}", "train.lr=1", f"train.clock={clock}"])
    assert learning_rate(scenario.train, 31, 50, members(scenario)[0]) == expected


def test_a_constant_schedule_has_no_warm_up():
    assert {learning_rate(TrainSettings(lr=2, schedule="constant"), r, 50) for r in (1, 50)} == {2}
