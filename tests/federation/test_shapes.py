"""The contract, for every shape of federation: actors equal inline, and resumed equals whole."""

from dataclasses import replace
from functools import cache

import pytest
import torch

import fedtap
from fedtap.cluster.loans import Borrower
from fedtap.config.layers import load_scenario
from fedtap.federation import shelf
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner
from fedtap.federation.run import play
from fedtap.methods import messages
from fedtap.results.store import Store
from fedtap.results.tables import create_tables

DRAWN = ["clients_per_task=3", "clients_per_round=3", "eval.clients=2"]
SEVERAL = [
    "tasks={sal: {count: 2, names: [both, mover], clients: {1: {presence: [[1, 2]]}}},"
    " depth: {count: 1, names: [both], presence: [[2, 5]]},"
    " semseg: {count: 1, names: [mover], presence: [[3, 5]]}}"
]
UNLIKE = [
    "tasks={sal: {count: 3, clients: {1-2: {presence: new, amount: 2}}}, depth: inactive}",
    *("data.imbalance=0.3", "train.epochs=1", "data.train_images=30"),
]
SHAPES = {
    "drawn fedtap": ("tiny", *DRAWN, "dropout=0.2"),
    "drawn fedhca2": ("tiny", *DRAWN, "method.name=fedhca2", "server.optimizer=momentum"),
    "drawn central": ("tiny", *DRAWN, "method.name=central"),
    "drawn in stages": (
        "staged",
        "clients_per_task=2",
        "rounds=8",
        "clients_per_round=1",
        "method.name=fedavg",
    ),
    "stateless": ("classes", "clients_per_round=3"),
    "stacked": ("classes", "clients_per_task=24", "clients_per_round=21", "train.batch_size=3"),
    "scaffold": (
        "classes",
        "clients_per_round=0.5",
        "method.name=scaffold",
        "data.partition=dirichlet",
    ),
    "few classes": (
        "classes",
        "data.partition=classes",
        "method.name=fednova",
        "train.momentum=0.5",
    ),
    "unlike": ("tiny", *UNLIKE, "server.average_heads=true", "server.optimizer=whiten"),
    "several tasks fedhca2": ("tiny", *SEVERAL, "method.name=fedhca2"),
    "several tasks ditto": ("tiny", *SEVERAL, "method.name=ditto", "clients_per_round=1"),
    "frozen": ("tiny", "model.frozen=true", "model.head_start=prior"),
    "sites": ("sites",),
}


@pytest.fixture(scope="module")
def files(tiny, staged, classes, make_sites, tmp_path_factory):
    sites = make_sites(tmp_path_factory.mktemp("sites") / "root")
    return {"tiny": tiny, "staged": staged, "classes": classes, "sites": sites}


@pytest.fixture(scope="module")
def inline(files, run_tiny):
    return cache(lambda shape: run_tiny(*SHAPES[shape][1:], scenario=files[SHAPES[shape][0]]))


@pytest.mark.parametrize("shape", SHAPES)
def test_resumed_after_every_round_and_from_disk_equals_uninterrupted(
    shape, files, inline, tmp_path, monkeypatch, assert_identical
):
    whole, (file, *settings) = inline(shape), SHAPES[shape]
    monkeypatch.setattr(shelf, "MEMORY_BYTES", 0)
    scenario = load_scenario(files[file], [*settings, "execution.checkpoint_every=1"])
    plan, store = Planner().plan(scenario).on(Device()), Store(tmp_path)
    create_tables(store)
    for stop in range(1, scenario.rounds):
        playing = play(plan, store)
        assert next(step.round for step in playing if not step.note) == stop
        playing.close()
    list(play(plan, store))
    assert_identical(fedtap.load_results(tmp_path), whole)


@pytest.fixture(scope="module")
def actors(private_ray):
    """Two that stay warm from one run to the next."""
    from fedtap.cluster.placement import Placement
    from fedtap.cluster.workers import Workers

    workers = Workers("shapes", Placement(2, 1, 0))
    assert workers.ready(120)
    yield workers
    workers.release()


def in_actors(actors, scenario, folder):
    create_tables(store := Store(folder))
    list(play(Planner().plan(scenario).on(Device()), store, actors.executor))
    return fedtap.load_results(folder)


@pytest.mark.parametrize("shape", SHAPES)
def test_actors_equal_inline(shape, files, inline, actors, tmp_path, assert_identical):
    scenario = load_scenario(files[SHAPES[shape][0]], SHAPES[shape][1:])
    assert_identical(in_actors(actors, scenario, tmp_path), inline(shape))


COMPRESSING = """
import torch
from fedtap.methods.fedavg import FedAvg

class Compressing(FedAvg):
    def upload(self, client):
        encoder, decoder = super().upload(client).values()
        top = encoder.abs().topk(100).indices
        sparse = torch.zeros_like(encoder).index_copy(0, top, encoder[top]).to_sparse()
        quantised = torch.quantize_per_tensor(decoder, 1e-3, 0, torch.qint8)
        return {"encoder": sparse, "decoder": quantised}

    def aggregate(self, round, uploads):
        downloads = super().aggregate(round, uploads)
        note = {"note": torch.eye(9)[0].to_sparse()}
        return {c: note | {p: t.bfloat16() for p, t in own.items()} for c, own in downloads.items()}
"""


@pytest.mark.filterwarnings("ignore:.*quantiz", "ignore:TypedStorage")
def test_compressed_messages_travel_and_count_at_their_size(
    classes, run_tiny, actors, tmp_path, assert_identical
):
    (file := tmp_path / "compressing.py").write_text(COMPRESSING)
    results = run_tiny(f"method.name={file}", "execution.checkpoint_every=1", scenario=classes)
    encoder, decoder = 456 + 2416 + 2040 + 10164, 8 * 85
    assert set(results.rounds["bytes_up"]) == {6 * (100 * (8 + 4) + decoder + 8)}
    first, later = 4 * (encoder + decoder), 2 * (encoder + decoder) + 12
    assert results.rounds["bytes_down"].tolist() == [6 * first, *[6 * later] * 3]
    scenario = load_scenario(classes, [f"method.name={file}"])
    assert_identical(in_actors(actors, scenario, tmp_path / "out"), results)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_gpu_agrees_with_the_cpu(shape, files, run_tiny):
    file, *settings = SHAPES[shape]
    cpu, gpu = (
        run_tiny(*settings, "train.precision=float32", *more, scenario=files[file])
        for more in (["execution.gpus_per_client=0"], [])
    )
    assert gpu.runs.device.tolist() == ["cuda"]
    first = (r.metrics.query("metric == 'loss' and round <= 2").value.tolist() for r in (gpu, cpu))
    assert next(first) == pytest.approx(next(first), rel=0.1)


def test_a_server_that_reads_its_clients_memory_gets_the_same_bits(
    tiny, actors, run_tiny, tmp_path, monkeypatch, assert_identical
):
    settings = ["model.encoder=resnet10t", "model.pretrained=false", "method.name=fedavg"]
    settings += ["rounds=3", "train.samples_per_round=4", "execution.checkpoint_every=1"]
    whole, loans, read = run_tiny(*settings), [], Borrower.read
    monkeypatch.setattr(Borrower, "read", lambda *given: loans.append(given[1]) or read(*given))
    monkeypatch.setattr(messages, "PIECE_BYTES", 1 << 24)
    assert_identical(in_actors(actors, load_scenario(tiny, settings), tmp_path), whole)
    assert len({loan.name for loan in loans}) >= 4
    assert not Borrower().reaches(replace(loans[-1], name="of another node"))
