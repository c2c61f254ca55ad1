from math import e
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from fedtap import InputError
from fedtap.config.files import bundled
from fedtap.methods.base import Federation
from fedtap.methods.fedtap.method import FedTAP, LiteralFedTAP
from fedtap.models.flat import FlatWeights
from fedtap.sweeps.space import load_space


def network(width, rows=1):
    parts = {part: nn.Linear(width // rows, rows, bias=False) for part in ("encoder", "decoder")}
    for part in parts.values():
        nn.init.ones_(part.weight)
    return nn.ModuleDict(parts)


def server(kind=FedTAP, width=2, rows=1, **options):
    federation = Federation(0, 20, {}, ["any"], lambda task: network(width, rows))
    method = kind(kind.Options(**options), federation)
    method.prepare()
    return method


def random_uploads(rng, tasks, width):
    """Two clients per task, whose decoder updates scatter around their task's direction."""
    directions = np.random.default_rng(0).normal(size=(5, width))
    return {
        2 * task + twin: {
            "encoder": torch.from_numpy(rng.normal(size=width)).float(),
            "decoder": torch.from_numpy(directions[task] + rng.normal(size=width)).float(),
        }
        for task in tasks
        for twin in (0, 1)
    }


def test_a_printed_round_by_hand():
    method = server(LiteralFedTAP, d=2, tpl=False, apa=False)
    method.state["matrices"] = {"encoder": 2 * torch.eye(2), "decoder": torch.eye(2)}
    ids = torch.arange(2)
    method.state["pools"]["shared"].update(
        vectors=torch.eye(2).double(), ids=ids, added=ids, selected=ids
    )
    uploads = {
        0: {"encoder": torch.tensor([3.0, 0]), "decoder": torch.tensor([0.0, 4])},
        1: {"encoder": torch.tensor([5.0, 0]), "decoder": torch.tensor([2.0, 0])},
    }
    downloads = method.aggregate(1, uploads)
    near = e / (e + 1)  # 0.73 ≥ τ_k, so each decoder selects one prototype
    assert downloads[0]["encoder.step"].tolist() == pytest.approx([2 * near, 2 * (1 - near)])
    assert downloads[0]["decoder.step"].tolist() == [0, 2.5]
    assert downloads[1]["decoder.step"].tolist() == [1.5, 0]


@pytest.mark.parametrize(("kind", "expected"), [(FedTAP, 11), (LiteralFedTAP, 13)])
def test_eq_2_adds_to_the_trained_weights_and_the_default_to_the_start(kind, expected):
    weights = FlatWeights(network(2))
    client = SimpleNamespace(
        learner=SimpleNamespace(weights=weights), start={"encoder": weights["encoder"].clone()}
    )
    weights["encoder"].fill_(3)
    server(kind).receive(client, {"encoder.step": torch.full((2,), 10.0)})
    assert weights["encoder"].tolist() == [expected] * 2


def test_a_lone_client_keeps_its_own_update():
    upload = {"encoder": torch.tensor([16.0, 0, 0, 9]), "decoder": torch.tensor([0.0, -9, 16, 0])}
    method = server(width=4, rows=2)
    download = method.aggregate(1, {7: upload})[7]
    torch.testing.assert_close(download, {f"{part}.step": step for part, step in upload.items()})
    assert method.welcome(0)["encoder"].equal(1 + download["encoder.step"])


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_clients_does_not_matter(seed):
    uploads = random_uploads(np.random.default_rng(seed), range(3), 300)
    forward = server(width=300).aggregate(1, uploads)
    backward = server(width=300).aggregate(1, dict(reversed(uploads.items())))
    for client in uploads:
        torch.testing.assert_close(forward[client], backward[client])


def test_the_pool_grows_for_a_new_task_and_sheds_a_left_one():
    method, rng, history = server(width=2000, M=2), np.random.default_rng(1), {}
    for round in range(1, 21):
        tasks = [0, 1] if round <= 4 else [0] if round <= 15 else [0, 2]
        method.aggregate(round, random_uploads(rng, tasks, 2000))
        history[round] = method.observation.prototypes
    assert [round for round, rows in history.items() if any(r["added"] for r in rows)] == [1, 16]
    assert [round for round, rows in history.items() if any(r["pruned"] for r in rows)] == [13]
    assert [row["clients"] for row in history[20]] == [[0, 1], [4, 5]]


def test_noisy_updates_add_no_prototypes_and_a_returning_task_finds_its_own():
    def additions(**options):
        method, rng, added = server(width=2000, M=4, **options), np.random.default_rng(1), []
        for round in range(1, 21):
            uploads = random_uploads(rng, [0] if 6 <= round <= 12 else [0, 1], 2000)
            for upload in uploads.values():
                upload["decoder"] += (
                    (round > 2) * 2 * torch.from_numpy(rng.normal(size=2000)).float()
                )
            method.aggregate(round, uploads)
            added += [round for row in method.observation.prototypes if row["added"] and round > 1]
        return added

    assert additions() == [] and additions(projection="fitted")


def test_under_eq_2_a_returning_client_keeps_what_it_trained():
    method, _ = after_an_absence(3, apply_to="trained")
    assert method.welcome(2)["encoder"] is not method.state["encoder"]
    downloads = method.aggregate(7, random_uploads(np.random.default_rng(2), [0, 1], 2000))
    assert set(downloads[2]) == {"encoder.step", "decoder.step"}


def after_an_absence(rounds, **options):
    """Task 1 has three rounds and misses some. Also gives the encoder that it last had."""
    method, rng = server(width=2000, M=2, **options), np.random.default_rng(1)
    for round in range(1, 4 + rounds):
        method.aggregate(round, random_uploads(rng, [0, 1] if round <= 3 else [0], 2000))
        if round == 3:
            last = method.state["encoder"]
    return method, last


def test_a_returning_client_starts_midway_to_its_prototype_s_encoder_and_then_rejoins_the_rest():
    method, last = after_an_absence(3)
    shared = method.state["encoder"]
    torch.testing.assert_close(method.welcome(2)["encoder"], (shared + last) / 2)
    assert method.welcome(0)["encoder"] is shared and method.welcome(9)["encoder"] is shared
    downloads = method.aggregate(7, random_uploads(np.random.default_rng(2), [0, 1], 2000))
    assert set(downloads[2]) == {"encoder", "decoder.step"}
    assert downloads[2]["encoder"].equal(shared + downloads[0]["encoder.step"])
    assert not method.state["memory"]["encoders"]


@pytest.mark.parametrize("options", [{"patience": 2}, {"recall": 0}, {"projection": "fitted"}])
def test_nothing_is_remembered_by_a_pruned_prototype_or_without_recall(options):
    method, _ = after_an_absence(3, **options)
    assert method.welcome(2)["encoder"] is method.state["encoder"]


def test_a_client_whose_kin_stayed_downloads_the_shared_encoder():
    method, rng = server(width=2000, M=2), np.random.default_rng(1)
    for round in range(1, 7):
        uploads = random_uploads(rng, [0, 1], 2000)
        method.aggregate(round, {c: up for c, up in uploads.items() if round <= 3 or c != 2})
    assert method.welcome(2)["encoder"] is method.state["encoder"]


@pytest.mark.parametrize("apply_to", ["start", "trained"])
def test_the_server_knows_where_each_decoder_is_and_draws_kin_together(apply_to):
    method, rng = server(width=2000, rows=10, apply_to=apply_to), np.random.default_rng(2)
    decoders, alone = torch.zeros(4, 2000), torch.zeros(4, 2000)
    for round in range(1, 9):
        uploads = random_uploads(rng, [0] if round == 3 else [0, 1], 2000)
        for client, download in method.aggregate(round, uploads).items():
            own = uploads[client]["decoder"]
            decoders[client] += download["decoder.step"] + (apply_to == "trained") * own
            alone[client] += own * (1 + (apply_to == "trained"))
    torch.testing.assert_close(
        torch.stack([*method.state["moved"].values()]), decoders, atol=1e-4, rtol=0
    )
    assert decoders[0].dist(decoders[1]) < 0.6 * alone[0].dist(alone[1])
    assert decoders[0].dist(decoders[2]) > 0.95 * alone[0].dist(alone[2])


def test_the_default_keeps_the_encoder_a_decoder_per_client_and_a_small_pool():
    method = server(width=50_000)
    method.aggregate(1, random_uploads(np.random.default_rng(0), [0], 50_000))
    assert set(method.state) == {"encoder", "statistics", "moved", "memory", "pools"}
    assert method.state["pools"]["shared"]["vectors"].shape == (10, 1024)


def test_dense_projections_that_do_not_fit_name_a_d_that_does(run_tiny):
    with pytest.raises(InputError, match=r"method.d=10000000: .* GB .* method.d=\d+ fits"):
        run_tiny("method.name=fedtap-literal", "method.d=10000000")


@pytest.fixture(scope="module")
def outcome(run_tiny, tiny, tmp_path_factory):
    """These make pruning, addition and mixing all happen among four clients in five rounds."""
    base = tmp_path_factory.mktemp("scenario") / "base.yaml"
    method = "{patience: 2, delta_add: 0.5, d: 32, kin: 0}"
    base.write_text(f"extends: {tiny}\neval.every: 0\nmethod: {method}")
    return lambda *overrides: run_tiny(*overrides, scenario=base).runs.loc[0, "score"]


@pytest.fixture(scope="module")
def default_outcome(outcome):
    return outcome()


def switches():
    """Every value that a bundled ablation tries, other than the default."""
    defaults = {f"method.{key}": value for key, value in FedTAP.Options()}
    spaces = [load_space(name) for name in bundled("tune space") if name.startswith("ablation")]
    tried = {(key, value) for space in spaces for key, axis in space.axes.items() for value in axis}
    changes = [f"{k}={v}" for k, v in tried if v != defaults[k] and k != "method.name"]
    return sorted(changes)


@pytest.mark.parametrize(
    "change", [*switches(), "method.M=3", "method.tau_k=0.95", "method.delta_add=0.95"]
)
def test_each_switch_changes_the_outcome(change, outcome, default_outcome):
    if change == "method.recall=0":  # the absent client's prototype must outlive its absence
        assert outcome(change, "method.patience=3") != outcome("method.patience=3")
    else:
        assert outcome(change) != default_outcome


def test_drop_out_recalls_nothing(run_tiny):
    dropping = "tasks={sal: active, depth: active}", "rounds=8", "dropout=0.5", "eval.every=0"
    recalling, plain = (run_tiny(*dropping, f"method.recall={share}") for share in (0.9, 0.1))
    assert recalling.rounds["participants"].min() < 2
    assert recalling.metrics["value"].tolist() == plain.metrics["value"].tolist()
