"""Runs and jobs on a cluster of several nodes, whose head has no CPU to offer."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from socket import create_server

import pandas as pd
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.core.generated.gcs_pb2 import ActorTableData

import fedtap
from fedtap.cluster import ray_internals, start
from fedtap.commands import manage
from fedtap.commands.display import Display


def free_port():
    with create_server(("127.0.0.1", 0)) as socket:
        return socket.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(private_cache):
    nowhere = {"RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}  # a head reports regardless
    with start.loopback_only() as home, start.environment({"HOME": home, **nowhere}):
        head = {
            "num_cpus": 0,
            "num_gpus": 0,
            "include_dashboard": True,
            "dashboard_port": free_port(),
            "dashboard_agent_listen_port": free_port(),  # another test's Ray may hold the usual one
            "_system_config": {"health_check_period_ms": 500},  # a lost node is noticed sooner
        }
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            with start.connect(cluster.address):
                yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture
def add_node(cluster):
    yield lambda **resources: cluster.add_node(**{"num_gpus": 0, **resources})
    for node in list(cluster.worker_nodes):
        cluster.remove_node(node, allow_graceful=True)


@pytest.fixture
def in_background():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


def test_a_detached_server_with_fractional_actors_outlives_its_driver(
    cluster,
    add_node,
    command,
    tiny,
    tmp_path,
    sabotage,
    cues,
    until,
    live_actors,
    capsys,
    reference,
    assert_identical,
    assert_nothing_left,
    in_background,
):
    add_node(num_cpus=3, num_gpus=1)
    (cues / "hold-3-10").touch()
    line = "run", tiny, *sabotage, "--out", tmp_path / "out", "--address", cluster.address
    driver = command(*line)
    until((cues / "held").exists)
    driver.kill()
    driver.wait()

    def details(name):
        ids = [ray.ActorID.from_hex(actor["ActorID"]) for actor in live_actors(name)]
        return [ActorTableData.FromString(ray._private.state.state.get_actor_info(i)) for i in ids]

    (server,) = details("Server")
    assert server.is_detached and server.name.startswith("tiny-")
    shares = [
        {
            amount
            for resource, amount in actor.required_resources.items()
            if resource.startswith("GPU")
        }
        for actor in details("ClientActor")
    ]
    assert shares == [{0.3333}] * 3

    manage.status(None, Display())
    assert re.search(f"{server.name} .* 2/5 ", capsys.readouterr().out)
    stopping = in_background(manage.stop, server.name, False, None, Display())
    until(lambda: "Waiting for the round" in capsys.readouterr().err)
    (cues / "hold-3-10").rename(cues / "hold-4-10")
    (cues / "held").unlink()
    stopping.result(timeout=60)
    stopped = fedtap.load_results(tmp_path / "out")
    assert stopped.runs["status"].item() == "stopped" and len(stopped.rounds) == 3
    assert_nothing_left()

    driver = command(*line, "execution.workers=1")
    until((cues / "held").exists)
    driver.kill()
    attached = in_background(manage.attach, server.name, None, Display())
    until(lambda: "Resuming after round 3" in capsys.readouterr().err)
    (cues / "hold-4-10").unlink()
    attached.result(timeout=60)
    assert_identical(fedtap.load_results(tmp_path / "out"), reference)
    assert_nothing_left()


def test_a_run_survives_the_loss_of_a_client_a_node_and_its_server_in_a_write(
    cluster,
    add_node,
    run_tiny,
    sabotage,
    cues,
    until,
    in_background,
    reference,
    assert_identical,
    assert_nothing_left,
):
    doomed, _ = add_node(num_cpus=1), add_node(num_cpus=1)
    for cue in ("kill-client-2", "hold-3-10", "kill-writer-4"):
        (cues / cue).touch()
    running = in_background(run_tiny, *sabotage, "execution.mode=actors")
    until((cues / "held").exists)
    cluster.remove_node(doomed, allow_graceful=False)
    (cues / "hold-3-10").unlink()
    assert_identical(running.result(timeout=150), reference)
    assert [cue.name for cue in cues.iterdir()] == ["held"]
    assert_nothing_left()


def test_a_sweep_goes_on_in_a_smaller_shape_when_a_node_is_lost(
    cluster,
    add_node,
    tiny,
    tmp_path,
    sabotage,
    cues,
    until,
    in_background,
    reference,
    assert_identical,
    assert_nothing_left,
):
    doomed, _ = add_node(num_cpus=1), add_node(num_cpus=1)
    (cues / "hold-3-10").touch()
    overrides = [f"scenario={tiny}", "seeds=[0]", "space.method.M=[10]", *sabotage]
    running = in_background(fedtap.sweep, "M", overrides, out=tmp_path / "out", quiet=True)
    until((cues / "held").exists)
    cluster.remove_node(doomed, allow_graceful=False)
    (cues / "hold-3-10").unlink()
    assert_identical(running.result(timeout=150), reference)
    assert_nothing_left()


def test_a_request_that_can_never_fit_fails_unless_the_cluster_can_grow(
    add_node, tiny, tmp_path, monkeypatch, in_background, until, capsys, assert_nothing_left
):
    overrides = ["execution.workers=1", "rounds=3"]
    with pytest.raises(fedtap.InputError, match=r"needs 1 client actor with 1 CPU .* but 0 fit"):
        fedtap.run(tiny, overrides, out=tmp_path)
    monkeypatch.setenv("RAY_NODE_TYPE_NAME", "as-an-autoscaler-names-it")
    add_node(num_cpus=0)
    until(ray_internals.is_autoscaling)
    running = in_background(fedtap.run, tiny, overrides, out=tmp_path)
    until(lambda: "for the cluster to grow to 1 client actor" in capsys.readouterr().err)
    add_node(num_cpus=1)
    assert running.result(timeout=90).runs["status"].item() == "done"
    assert_nothing_left()


def test_a_folder_that_another_node_does_not_see_is_refused(add_node, tiny, tmp_path, monkeypatch):
    add_node(num_cpus=1)
    monkeypatch.setattr("fedtap.cluster.output._exists", lambda path: False)
    with pytest.raises(fedtap.InputError, match=r"does not see the folder .* s3://"):
        fedtap.sweep("M", [f"scenario={tiny}"], out=tmp_path, quiet=True)


def test_a_job_sweeps_with_a_plug_in_and_refuses_its_own_temporary_folder(
    cluster, add_node, tiny, tmp_path, cues, assert_nothing_left
):
    add_node(num_cpus=1)
    (project := tmp_path / "project").mkdir()
    for file in (tiny, Path(__file__).with_name("saboteur.py")):
        (project / file.name).write_text(file.read_text())
    (project / "space.yaml").write_text(
        "scenario: tiny.yaml\nsearch: optuna\nsamples: 2\nspace: {method.M: {low: 2, high: 9}}\n"
        f"set: {{method.name: 'saboteur:Saboteur', method.cues: {cues}}}"
    )

    def submit(out):
        ray_job = [Path(sys.executable).with_name("ray"), "job", "submit", "--working-dir", project]
        job = [sys.executable, "-m", "fedtap", "sweep", "space.yaml", "--out", out]
        address = ["--address", f"http://{cluster.webui_url}"]
        return subprocess.run(
            [*ray_job, *address, "--", *job], capture_output=True, text=True, timeout=150
        )

    refused = submit("results")
    assert refused.returncode != 0 and "job's temporary folder" in refused.stdout
    done = submit(tmp_path / "out")
    assert done.returncode == 0, done.stdout
    assert pd.read_parquet(tmp_path / "out/runs")["status"].tolist() == ["done", "done"]
    assert_nothing_left()
