"""A run that uses another's clients ends with the same bits as it would alone."""

import pytest

import fedtap
from fedtap.config.layers import load_scenario
from fedtap.federation.followers import Followers
from fedtap.federation.kinship import family
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.run import play
from fedtap.federation.saved_model import model_file
from fedtap.methods import messages
from fedtap.results.store import Store
from fedtap.results.tables import create_tables

PLANNER = Planner()
PLUGINS = """
from fedtap.methods.fedavg import FedAvg

class Late(FedAvg):
    class Options(FedAvg.Options):
        server_from: int = 9
        fails_in: int = 9
        pull: float = 0

    def merge(self, round, part, uploads):
        if round == self.options.fails_in:
            raise ValueError("as asked")
        return super().merge(round, part, uploads) * (1 + (round >= self.options.server_from))

    def penalty(self, client, batch, output):
        return self.options.pull * output.prediction.mean() if client.round >= 3 else None

class Dumping(Late):
    def penalty(self, client, batch, output):
        return self.options.model_dump()["pull"] * output.prediction.mean()

class Foreseeing(Late):
    def penalty(self, client, batch, output):
        return self.federation.is_due(1, 3) * output.prediction.mean()

class Careless(Late):
    def merge(self, round, part, uploads):
        update = next(iter(uploads.values()))[part]
        return self.state.setdefault(f"mean {part}", update).mul_(0.5).add_(update).clone()
"""
JOINS = "tasks.normals=[[{},5]]".format
DRAWN = "clients_per_task=3 clients_per_round=3"
# What all have, the leader's own settings, and each follower's with the rounds that it can follow.
CASES = {
    "server": ("Late", "", {"method.server_from=8": 5, "method.server_from=4": 3}),
    "first round": ("Late", "", {"method.server_from=1": 0}),
    "clients": ("Late", "", {"method.pull=1": 2, "method.pull=1 method.server_from=8": 2}),
    "all keys read": ("Dumping", "", {"method.pull=1": 0, "method.server_from=8": 0}),
    "timeline read": ("Foreseeing", JOINS(4), {JOINS(3): 0}),
    "uploads changed": ("Careless", "", {"method.server_from=8": 5, "method.server_from=7": 5}),
    "join": ("fedtap", JOINS(5), {JOINS(3): 2, JOINS(4): 3, f"{JOINS(5)} method.M=11": 5}),
    "drift": ("fedhca2", "", {"drift.appearance.start=4": 3, "drift.classes.start=2": 1}),
    "drawn": (f"Late {DRAWN}", "", {"method.server_from=8": 5, "method.server_from=3": 2}),
    "whitened": ("fedtap server.optimizer=whiten eval.flops=true", "", {"method.M=11": 5}),
}


@pytest.fixture(scope="module")
def plan(tiny, tmp_path_factory):
    (file := tmp_path_factory.mktemp("plugins") / "late.py").write_text(PLUGINS)

    def make(common, own):
        name, *settings = f"{common} {own}".split()
        method = f"{file}:{name}" if name[0].isupper() else name
        return PLANNER.plan(load_scenario(tiny, [f"method.name={method}", *settings])).on(Device())

    return make


@pytest.fixture
def stores(tmp_path):
    made = [Store(tmp_path / name) for name in ("together", "alone")]
    for store in made:
        create_tables(store)
    return made


@pytest.fixture
def assert_as_alone(stores, assert_identical):
    def check(plans):
        for one in plans:
            for store in stores:
                list(play(one, store))
            assert_identical(*(fedtap.load_results(store.uri, [one.run_id]) for store in stores))
        assert not stores[0].names("checkpoints")

    return check


@pytest.mark.parametrize("case", CASES)
def test_they_follow_while_they_can_and_go_on_from_there(case, plan, stores, assert_as_alone):
    common, own, expected = CASES[case]
    leader, others, store = plan(common, own), [plan(common, s) for s in expected], stores[0]
    assert {family(other) for other in others} == {family(leader)}
    followers = Followers(store, others)
    list(play(leader, store, followers=followers))
    assert followers.rounds == sum(expected.values())
    for other, rounds in zip(others, expected.values(), strict=True):
        assert (other.run_id in followers.parted) == (rounds < 5)
        played = [step.round for step in play(other, store) if not step.note]
        assert played == list(range(rounds + 1, 6))
    assert_as_alone([leader, *others])


def test_those_that_part_alike_go_on_together_even_after_a_kill(plan, stores, assert_as_alone):
    values = ["9", "2", "2 method.fails_in=8", "2 method.fails_in=7", "3"]
    first, second, *rest, last = plans = [
        plan("Late execution.checkpoint_every=1", f"method.server_from={v}") for v in values
    ]
    followers = Followers(store := stores[0], plans[1:])
    list(play(first, store, followers=followers))
    assert len({followers.parted[other.run_id] for other in (second, *rest)}) == 1
    for stop in (2, 3, 4):
        playing = play(second, store, followers=(followers := Followers(store, [*rest, last])))
        assert next(step.round for step in playing if not step.note) == stop
        playing.close()
        assert list(followers.parted) == [last.run_id] and followers.rounds == 2
    list(play(rest[0], store, followers=(followers := Followers(store, [second, rest[1]]))))
    assert not followers.parted and followers.rounds == 2
    assert_as_alone(plans)


def test_a_failure_stays_with_the_run_that_has_it(plan, stores):
    sound, failing = plan("Late", ""), plan("Late", "method.fails_in=3")
    for store, (one, other) in zip(stores, [(sound, failing), (failing, sound)], strict=True):
        list(play(one, store, followers=Followers(store, [other])))
        list(play(other, store))
        runs = fedtap.load_results(store.uri).runs.set_index("run_id")
        assert runs.status[[sound.run_id, failing.run_id]].tolist() == ["done", "failed"]
        assert "round 3: as asked" in runs.error[failing.run_id]


def test_a_follower_has_its_own_models_and_its_clients_time(plan, stores, monkeypatch):
    monkeypatch.setattr(messages, "PIECE_BYTES", 1 << 20)
    leader, other, store = plan("Late", ""), plan("Late", "method.server_from=8"), stores[0]
    list(play(leader, store, followers=(followers := Followers(store, [other]))))
    assert followers.rounds == 5 and store.exists(model_file(other.run_id, 0))
    seconds = fedtap.load_results(store.uri).rounds.groupby("run_id").seconds_train.sum()
    assert seconds[other.run_id] > seconds[leader.run_id] / 2


@pytest.mark.parametrize("setting", ["seed=1", "train.lr=0.1", "rounds=6", "tasks.sal.weight=2"])
def test_other_settings_make_another_family(setting, plan):
    assert family(plan("fedtap", setting)) != family(plan("fedtap", ""))


def test_a_sweep_shares_by_itself_and_says_so(
    private_ray, tiny, plan, stores, assert_identical, capsys
):
    method = plan("Late", "").config["method"]["name"]
    space = ["space={method.server_from: [9, 4, 2], method.fails_in: [7, 8]}"]
    settings = [f"scenario={tiny}", "seeds=[0]", f"method.name={method}", "max_concurrent=2"]
    results = fedtap.sweep("M", settings + space, out=stores[0].uri)
    # Of 30 rounds, one run trains 5, one the last 4, and one the last 2.
    assert "In 19 of the sweep's 30 rounds (63%)" in " ".join(capsys.readouterr().out.split())
    for server_from in (2, 4, 9):
        one = plan("Late", f"method.server_from={server_from} method.fails_in=8")
        list(play(one, stores[1]))
        alone = fedtap.load_results(stores[1].uri, [one.run_id])
        assert_identical(results.select([one.run_id]), alone)
