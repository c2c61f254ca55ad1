"""All that fedtap uses of Ray's private names. pyproject.toml bounds Ray's version for its sake."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ray._private import ray_constants
from ray._private.node import Node
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.experimental.internal_kv import internal_kv_get_gcs_client

HEAD_RESOURCE = "node:__internal_head__"


def cpus_here() -> float:
    return get_num_cpus(override_docker_cpu_warning=True)


def is_autoscaling() -> bool:
    """An autoscaler gives its nodes a type."""
    state = get_cluster_resource_state(internal_kv_get_gcs_client())
    return any(node.ray_node_type_name for node in state.node_states)


def forget_token() -> None:
    AuthenticationTokenLoader.instance().reset_cache()


def without_uv() -> AbstractContextManager:
    """Under `uv run`, Ray would otherwise upload the current folder and start workers by uv."""
    return _replaced(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)


def on_loopback() -> AbstractContextManager:
    return _replaced(ray_constants, ENABLE_RAY_CLUSTER=False)


def without_idle_services(keep_api_server: bool) -> AbstractContextManager:
    """A private Ray has no use for these processes. Each takes most of a CPU second to start."""
    idle = ["start_monitor", "start_log_monitor", *["start_api_server"] * (not keep_api_server)]
    return _replaced(Node, **dict.fromkeys(idle, lambda *_, **__: None))


@contextmanager
def _replaced(owner: object, **values: Any) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)
