import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import ray


@pytest.fixture(scope="session")
def reference(run_tiny):
    """What every way of running the tiny scenario must give."""
    return run_tiny()


@pytest.fixture(scope="session")
def until():
    def wait(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.1)
        return value

    return wait


@pytest.fixture
def cues(tmp_path):
    (folder := tmp_path / "cues").mkdir()
    return folder


@pytest.fixture
def sabotage(cues):
    """Overrides that put the saboteur in FedTAP's place, with a checkpoint after every round."""
    plugin = Path(__file__).with_name("saboteur.py")
    return [f"method.name={plugin}:Saboteur", f"method.cues={cues}", "execution.checkpoint_every=1"]


def _hear_ctrl_c():
    """A shell's background job ignores it, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def command():
    """Starts `python -m fedtap`, and ends it if the test does not."""
    started = []

    def start(*arguments):
        line = [sys.executable, "-m", "fedtap", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(line, **pipes, preexec_fn=_hear_ctrl_c))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture(scope="session")
def live_actors():
    def of_class(*names):
        actors = ray._private.state.actors().values()
        return [a for a in actors if a["State"] != "DEAD" and a["ActorClassName"] in names]

    return of_class


@pytest.fixture
def assert_nothing_left(until, live_actors):
    def check():
        kinds = "Server", "ClientActor", "Trial", "TrainController", "RayTrainWorker", "_QueueActor"
        until(lambda: not live_actors(*kinds), 30)
        groups = ray.util.placement_group_table
        until(lambda: all(group["state"] == "REMOVED" for group in groups().values()), 30)

    return check
