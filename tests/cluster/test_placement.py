import math
from collections import Counter
from dataclasses import replace

import pytest

from fedtap import InputError
from fedtap.cluster.homes import Homes, spread
from fedtap.cluster.placement import Hardware, Node, Placement, place
from fedtap.config.layers import load_scenario
from fedtap.federation.plan import Device, Footprint
from fedtap.federation.planner import Planner
from fedtap.members import members
from fedtap.schedule import Schedule

PLANNER = Planner()
GB = 10**9


@pytest.fixture
def placed(tiny):
    def work_out(nodes, *overrides, runs=1, footprint=None):
        """For twelve clients, on nodes given as CPUs and 24 GB GPUs."""
        plan = PLANNER.plan(load_scenario(tiny, ["clients_per_task=3", *overrides]))
        device = Device("cuda", True, 24 * GB) if any(gpus for _, gpus in nodes) else Device()
        hardware = Hardware([Node(*node, 256 * GB) for node in nodes], device)
        return place([replace(plan, footprint=footprint or plan.footprint)], hardware, runs)

    return work_out


@pytest.mark.parametrize(
    ("nodes", "overrides", "expected"),
    [
        ([(2, 0)], [], Placement(2, 1, 0)),
        ([(64, 0)], [], Placement(12, 1, 0)),
        ([(8, 0)], ["execution.threads=4"], Placement(2, 4, 0)),
        ([(16, 1)], [], Placement(12, 1, 0.0833)),
        ([(16, 2)], ["execution.workers=7"], Placement(7, 1, 0.25)),
        ([(16, 2)], ["execution.gpus_per_client=0.6"], Placement(2, 1, 0.6)),
        ([(16, 2)], ["execution.gpus_per_client=0"], Placement(12, 1, 0)),
        ([(32, 0), (4, 1)], [], Placement(4, 1, 0.25)),
    ],
)
def test_one_actor_per_client_where_that_fits(nodes, overrides, expected, placed):
    assert placed(nodes, *overrides) == expected


def test_a_gpu_gets_only_as_many_actors_as_its_memory_holds(placed):
    # 12 clients keep 12 × 4 × 0.14 GB, and each actor needs 0.5 + 2 × 3 + 0.14 GB more.
    assert placed([(16, 1)], footprint=Footprint(35_000_000, 3 * GB)) == Placement(2, 1, 0.5)


def test_a_sweep_prefers_runs_side_by_side_to_actors_within_one(placed):
    assert placed([(8, 0)], runs=100) == Placement(1, 1, 0, runs=8)
    assert placed([(8, 0)], runs=2) == Placement(4, 1, 0, runs=2)
    assert placed([(8, 2)], "execution.workers=2", runs=100) == Placement(2, 1, 0.25, runs=4)


@pytest.mark.parametrize(
    ("nodes", "overrides", "fit"),
    [
        ([(2, 0)], ["execution.workers=3"], 2),
        ([(2, 0)], ["execution.gpus_per_client=0.1"], 0),
        ([(2, 0), (2, 0)], ["execution.threads=3"], 0),
        ([(16, 2)], ["execution.workers=3", "execution.gpus_per_client=0.6"], 2),
        ([(16, 2)], ["execution.workers=7", "execution.gpus_per_client=0.2857"], 6),
    ],
)
def test_what_can_never_fit_says_what_is_needed_and_what_there_is(nodes, overrides, fit, placed):
    with pytest.raises(InputError, match=f"needs .* client actor.* but {fit} fit on .*a node with"):
        placed(nodes, *overrides)


@pytest.mark.parametrize(("clients_per_task", "actors"), [(1, 2), (2, 2), (2, 4), (3, 4), (5, 7)])
def test_actors_stay_evenly_loaded_as_tasks_come_and_go(clients_per_task, actors):
    clients = members(load_scenario("quick", {"clients_per_task": clients_per_task}))
    homes = spread(clients, actors)
    for round in range(1, 51):
        load = Counter(homes[client.id] for client in clients if round in client.present)
        assert max(load.values()) == math.ceil(load.total() / actors)


def test_drawn_clients_fill_the_actors_evenly_and_stay_until_they_are_dropped():
    settings = {"tasks": {"sal": "active"}, "clients_per_task": 40, "clients_per_round": 12}
    schedule = Schedule(load_scenario("quick", settings))
    dropped, kept, known = Homes(schedule, 3), Homes(schedule, 3), {}
    for round in range(1, 11):
        ids = [member.id for member in schedule.participants(round)]
        assert list(Counter(dropped.of(ids, round).values()).values()) == [4, 4, 4]
        for id, home in kept.of(ids, round).items():
            assert known.setdefault(id, home) == home
            dropped.vacate(id)
