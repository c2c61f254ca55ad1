"""Joins a Ray cluster, or starts a private one that only this machine can reach."""

import logging
import os
import site
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import ray
from ray.exceptions import AuthenticationError

from fedtap.cluster import ray_internals
from fedtap.errors import InputError

NAMESPACE = "fedtap"
QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**31),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:${GLIBC_TUNABLES}",  # Ray fills in the user's own
}
"""Has glibc reuse a step's tensors, rather than unmap them and fault them in again, and ask
for transparent huge pages, which take fewer faults."""
PRIVATE_TUNING = {
    # Workers started in advance would lack our variables, and never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # A round's uploads then make room for the next round's at once, not a second later.
    "RAY_free_objects_period_milliseconds": "0",
    # No dashboard would show these, and they are a third of a call's cost.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


def is_private(address: str | None) -> bool:
    """Whether `connect` would start a Ray of its own."""
    return (
        not ray.is_initialized()
        and (address or os.environ.get("RAY_ADDRESS") or "local") == "local"
    )


def is_in_job_folder(path: Path) -> bool:
    """Whether it lies in the temporary copy that Ray makes of a job's working directory."""
    return "runtime_resources" in path.parts


@contextmanager
def connect(address: str | None, ray_train: bool = True, **resources: Any) -> Iterator[None]:
    """A Ray that the caller has already initialised is used, and left, as it is.

    A private one that is not for `ray_train` needs no API server.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(ray_internals.without_uv())
        stack.enter_context(environment({}))
        try:
            if is_private(address):
                _start_private(stack.enter_context(loopback_only()), ray_train, resources)
            else:
                if is_in_job_folder(Path.cwd()):  # Ray replaces it if two nodes share a disk
                    stack.enter_context(chdir(gettempdir()))
                _join(address or os.environ["RAY_ADDRESS"])
            yield
        finally:
            ray.shutdown()


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these variables, and undo all changes to the environment afterwards."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def loopback_only() -> Iterator[str]:
    """Ray processes started in here listen on loopback, want a fresh token and report nothing.

    They must also be started with the folder that this gives as their HOME: Ray asks cloud
    metadata services which cloud it is on, unless it finds a certain file there.
    """
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: loopback, on any system
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": token_hex(32),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with (
        TemporaryDirectory(prefix="fedtap-") as home,
        environment(variables),
        ray_internals.on_loopback(),
    ):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        ray_internals.forget_token()
        try:
            yield home
        finally:
            ray_internals.forget_token()


def _start_private(home: str, ray_train: bool, resources: dict[str, Any]) -> None:
    os.environ.update(PRIVATE_TUNING | os.environ)
    real_home, os.environ["HOME"] = str(Path.home()), home
    # The command has downloaded any pretrained weights by now.
    variables = {"HOME": real_home, "HF_HUB_OFFLINE": "1", **KEEP_FREED_MEMORY}
    try:
        with ray_internals.without_idle_services(keep_api_server=ray_train):
            ray.init(
                address="local",
                include_dashboard=False,
                runtime_env={"env_vars": variables},
                **QUIET,
                **resources,
            )
    finally:
        os.environ["HOME"] = real_home


def _join(address: str) -> None:
    if "://" in address:
        raise InputError(
            f"address {address}: give the cluster's own HOST:PORT (usually port 6379) on one of "
            "its nodes, or submit the command with `ray job submit`."
        )
    try:
        if address != "auto":  # Ray itself would retry for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        ray.init(address=address, **QUIET)
    except AuthenticationError:
        raise InputError(
            f"address {address}: the cluster wants its token. Set RAY_AUTH_TOKEN to what "
            "`ray get-auth-token` prints on its head."
        ) from None
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"address {address}: no Ray cluster answers there ({error}). Give its HOST:PORT, or "
            "leave out --address and RAY_ADDRESS to run on this machine."
        ) from None
