import pytest

from fedtap.federation import pieces
from fedtap.federation.host import Host
from fedtap.methods.fedavg import FedAvg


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
