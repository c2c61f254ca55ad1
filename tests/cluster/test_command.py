"""The command on the private Ray that it starts itself."""

import ipaddress
import signal
from pathlib import Path

import psutil

import fedtap


def test_the_private_ray_stays_on_loopback_and_ctrl_c_ends_it_all(
    command, tiny, tmp_path, sabotage, cues, until, run_tiny, reference, assert_identical
):
    (cues / "hold-3-10").touch()
    process = command("run", tiny, *sabotage, "execution.workers=1", "--out", tmp_path / "out")
    until((cues / "held").exists)
    family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    sockets = [socket for member in family for socket in member.net_connections("inet")]
    hosts = {end.ip.removeprefix("::ffff:") for s in sockets for end in (s.laddr, s.raddr) if end}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
    # Ray's dashboard process would ask cloud metadata services. Only Ray Train needs it, and then
    # this file, in the HOME of all of Ray's own processes, keeps it from asking.
    assert not any(argument.endswith("dashboard.py") for p in family for argument in p.cmdline())
    (gcs,) = (p for p in family if p.name() == "gcs_server")
    assert Path(gcs.environ()["HOME"], "ray_bootstrap_config.yaml").exists()

    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130 and "Round 1/5" in output and "same command" in output
    assert not any(noise in output for noise in ("Traceback", "pid=", "WARNING", "INFO"))
    until(lambda: not any(p.is_running() and p.status() != "zombie" for p in family), 30)

    (cues / "hold-3-10").unlink()
    assert_identical(run_tiny(*sabotage, out=tmp_path / "out"), reference)


def test_a_killed_sweep_keeps_its_trials_and_goes_on(
    command, tiny, tmp_path, sabotage, cues, until
):
    (tmp_path / "space.yaml").write_text(f"scenario: {tiny}\nspace: {{method.M: [2, 3, 4, 5]}}")
    line = "sweep", tmp_path / "space.yaml", *sabotage, "execution.mode=inline", "max_concurrent=1"
    (cues / "hold-3-4").touch()
    process = command(*line, "--out", tmp_path / "out")
    until((cues / "held").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    agents = [member for member in family if "Agent" in member.cmdline()[0]]
    process.kill()
    for agent in agents:  # Ray's two agents take a minute to notice
        agent.kill()
    until(lambda: not any(p.is_running() and p.status() != "zombie" for p in family), 30)
    before = fedtap.load_results(tmp_path / "out").runs
    assert before["M"].tolist() == [2, 3]

    (cues / "hold-3-4").unlink()
    process = command(*line, "--out", tmp_path / "out")
    output = process.communicate(timeout=120)[0]
    assert (
        process.returncode == 0 and "2 of 4 runs to do" in output and "Configuration" not in output
    )
    after = fedtap.load_results(tmp_path / "out")
    assert after.runs["M"].tolist() == [2, 3, 4, 5] and len(after.rounds) == 20
    assert after.runs["finished"][:2].equals(before["finished"])
