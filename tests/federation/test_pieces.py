import pytest

from fedtap.config.layers import load_scenario
from fedtap.federation import pieces
from fedtap.federation.host import Host
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.progress import Stop
from fedtap.federation.run import play
from fedtap.methods.fedavg import FedAvg
from fedtap.results.store import Store
from fedtap.results.tables import create_tables


@pytest.fixture
def actions(monkeypatch):
    """What the loop asks of its clients."""
    asked, call = [], Host.call
    monkeypatch.setattr(Host, "call", lambda *given: asked.append(given[1]) or call(*given))
    return asked


@pytest.mark.parametrize(
    "settings",
    [
        ["method.name=fedavg-encoder", "eval.flops=true"],
        ["method.name=fedavg", "method.decoder=per-task", "clients_per_task=2"],
        ["method.name=fedprox", "eval.when=after-aggregation", "dropout=0.3"],
    ],
)
def test_pieces_change_no_number(settings, run_tiny, assert_identical, actions, monkeypatch):
    whole = run_tiny(*settings)
    assert "piece" not in actions
    monkeypatch.setattr(pieces, "PIECE_BYTES", 300_000)
    assert_identical(run_tiny(*settings), whole)
    assert actions.count("piece") > 4 * 5  # each round's encoder is 1.2 MB a client


@pytest.mark.parametrize(
    "hook", ["prepare", "welcome", "open_round", "receive", "upload", "aggregate"]
)
def test_a_subclass_with_a_hand_in_the_exchange_gets_whole_uploads(hook):
    assert type("Plain", (FedAvg,), {"penalty": lambda *_: None})(None, None).takes_pieces
    assert not type("Own", (FedAvg,), {hook: lambda *_: {}})(None, None).takes_pieces


def test_a_run_in_pieces_resumes_to_the_same_bits(
    tiny, run_tiny, tmp_path, assert_identical, monkeypatch
):
    settings = ["method.name=fedavg", "method.decoder=per-task"]
    whole = run_tiny(*settings)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 300_000)
    create_tables(store := Store(tmp_path))
    playing = play(Planner().plan(load_scenario(tiny, settings)).on(Device()), store, Host)
    assert [next(playing).round for _ in range(2)] == [1, 2]
    with pytest.raises(StopIteration):
        playing.throw(Stop("by the test"))
    assert_identical(run_tiny(*settings, out=tmp_path), whole)
