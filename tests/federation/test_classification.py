"""Ordinary classification, against the same algorithms in plain torch."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image

import fedtap
from fedtap import InputError, analysis
from fedtap.config.layers import load_scenario
from fedtap.data import partition
from fedtap.federation.planner import Planner
from fedtap.models.learner import Predictor


def vector(network):
    return torch.cat([weight.detach().flatten() for weight in network.parameters()])


def pieces(flat, network):
    weights = list(network.parameters())
    return zip(
        weights,
        (
            p.view(w.shape)
            for p, w in zip(flat.split([w.numel() for w in weights]), weights, strict=True)
        ),
        strict=True,
    )


@pytest.mark.parametrize("method", ["fedavg", "scaffold", "fednova"])
def test_the_global_model_is_the_papers(method, classes, run_tiny, tmp_path):
    settings = [
        f"method.name={method}",
        "data.partition=dirichlet",
        "clients_per_round=4",
        "rounds=3",
    ]
    settings += ["train.batch_size=3"]
    results = run_tiny(*settings, scenario=classes, out=tmp_path)
    problem = Planner().problem(load_scenario(classes, settings))
    server = problem.network("class")
    c, own = torch.zeros_like(vector(server)), torch.zeros(6, len(vector(server)))
    for round, drawn in enumerate(results.rounds["clients"], 1):
        updates, sizes, steps, before = [], [], [], own.clone()
        for id in drawn:
            network = deepcopy(server)
            loader = problem.loader(problem.members[id], round, Predictor(network, None, False))
            optimiser = torch.optim.SGD(network.parameters(), 0.1)
            for images, target in (batches := list(loader.batches())):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(network(images).prediction, target).backward()
                for weight, correction in pieces(c - own[id], network):
                    weight.grad += correction
                optimiser.step()
            updates.append(vector(network) - vector(server))
            sizes.append(sum(len(batch.target) for batch in batches))
            steps.append(len(batches))
            if method == "scaffold":
                own[id] += -c - updates[-1] / (len(batches) * 0.1)
        c += (own - before).sum(0) / 6
        p, tau = torch.tensor(sizes) / sum(sizes), torch.tensor(steps).float()
        assert len(set(steps)) > 1
        step = (p @ tau * p / tau if method == "fednova" else p) @ torch.stack(updates)
        for weight, change in pieces(step, server):
            weight.data += change
    model = fedtap.load_model(min(tmp_path.glob("models/*/*")))
    torch.testing.assert_close(vector(model.network), vector(server), atol=1e-5, rtol=0)


def test_the_score_is_the_accuracy_on_the_test_split(classes, class_folders, run_tiny, tmp_path):
    settings = "clients_per_task=2", "train.epochs=4", "train.optimizer=adamw", "train.lr=0.003"
    results = run_tiny(*settings, scenario=classes, out=tmp_path)
    model, paths = (
        fedtap.load_model(min(tmp_path.glob("models/*/*"))),
        [*class_folders.glob("test/*/*")],
    )
    guesses = model([np.asarray(Image.open(path)) for path in paths]).argmax(1)
    hits = [
        model.classes[guess] == path.parent.name for guess, path in zip(guesses, paths, strict=True)
    ]
    assert results.runs["score"][0] == pytest.approx(100 * np.mean(hits)) and np.mean(hits) > 0.8
    assert "class accuracy" in analysis.report_files(results)["index.html"].decode()


@pytest.mark.parametrize(
    "method", ["fedtap", "fedtap-literal", "central", "ditto", "mocha", "matfl", "fedhca2"]
)
def test_the_other_methods_classify_too(method, classes, run_tiny):
    losses = run_tiny(f"method.name={method}", "rounds=2", scenario=classes).metrics.query(
        "metric == 'loss'"
    )
    assert len(losses) == 12 and losses["value"].between(0, 5).all()


@pytest.mark.parametrize("seed", range(3))
def test_few_classes_are_divided_equally_among_their_holders(seed):
    labels = np.arange(600) % 10
    shares = partition.few_class_shares(np.arange(600), labels, 12, 3, seed)
    counts = np.array([np.bincount(labels[share], minlength=10) for share in shares])
    assert ((counts > 0).sum(1) == 3).all() and sorted(np.concatenate(shares)) == [*range(600)]
    assert all(np.ptp(column[column > 0]) <= 1 for column in counts.T)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("data.partition=classes data.classes_per_client=9", "the data has only 8 classes"),
        ("data.partition=classes clients_per_task=90", r"it leaves client \d+ without images"),
        ("data.classes_per_client=3", "does nothing without data.partition=classes"),
        ("method.name=lander", "does not apply to a classification scenario"),
        ("method.name=fedvit", "does not apply to a classification scenario"),
        ("data.size=[12,12]", "LeNet needs at least 16×16"),
        (
            "model.encoder=test_resnet model.pretrained=false clients_per_task=90",
            r"leaves client \d+ a single image: batch norm",
        ),
        ("server.average_heads=true", "does not apply to classification"),
    ],
)
def test_wrong_settings_are_refused(settings, message, classes):
    with pytest.raises(InputError, match=message):
        Planner().plan(load_scenario(classes, settings.split()))


def test_central_counts_the_flops_of_every_step(classes, run_tiny):
    settings = "eval.flops=true", "rounds=1", "train.batch_size=4"
    central, local = (
        run_tiny(*settings, f"method.name={name}", scenario=classes).rounds["flops"][0]
        for name in ("central", "local")
    )
    assert central == pytest.approx(local)
