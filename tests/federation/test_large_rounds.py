"""A large round's updates stay with the clients, and no method can tell."""

import pytest

from fedtap.federation.jobs import ReadUpdate
from fedtap.methods import messages

STALE = """
from fedtap.methods.fedavg import FedAvgEncoder

class Stale(FedAvgEncoder):
    def aggregate(self, round, uploads):
        earlier, self.state["uploads"] = self.state.get("uploads"), uploads
        if earlier:
            super().aggregate(round, earlier)
        return {client: self.welcome(client) for client in uploads}
"""


@pytest.fixture
def reads(monkeypatch):
    """The pieces that the server asks for."""
    asked, run = [], ReadUpdate.run
    monkeypatch.setattr(
        ReadUpdate, "run", lambda *given: asked.append(given[0].where) or run(*given)
    )
    return asked


@pytest.mark.parametrize(
    "settings",
    [
        "method.name=fedavg-encoder eval.flops=true server.optimizer=whiten",
        "method.name=fedavg method.decoder=per-task clients_per_task=2 server.optimizer=adam",
        "method.name=fedprox eval.when=after-aggregation dropout=0.3 train.epochs=1",
        "method.name=ditto model.encoder=test_resnet model.pretrained=false",
    ],
)
def test_a_mean_is_read_in_pieces_to_the_same_bits(
    settings, run_tiny, assert_identical, reads, monkeypatch
):
    whole = run_tiny(*settings.split())
    assert not reads
    monkeypatch.setattr(messages, "PIECE_BYTES", 300_000)
    assert_identical(run_tiny(*settings.split()), whole)
    assert len(reads) > 4 * 5 and slice(None) not in reads  # an encoder is over 1 MB a client


@pytest.mark.parametrize("name", ["fedtap", "matfl", "stale.py"])
def test_a_method_that_reads_or_keeps_whole_uploads_gets_them(
    name, run_tiny, assert_identical, reads, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stale.py").write_text(STALE)
    whole = run_tiny(f"method.name={name}")
    monkeypatch.setattr(messages, "PIECE_BYTES", 300_000)
    assert_identical(run_tiny(f"method.name={name}", "execution.checkpoint_every=1"), whole)
    assert 3 <= len(reads) <= 6, "only the first round's three clients leave their updates behind"
