"""Finds out what this machine or the cluster has."""

from collections.abc import Callable, Sequence

import psutil
import ray
import torch

from fedtap.cluster.nodes import WAIT_SECONDS, live_nodes, on_node, present
from fedtap.cluster.placement import Hardware, Node, Unfit, place
from fedtap.cluster.ray_internals import cpus_here, is_autoscaling
from fedtap.federation.plan import Device, Plan
from fedtap.federation.planner import local_device


def this_machine(plan: Plan) -> Hardware:
    """What a private Ray will be given."""
    device = local_device() if _wants_gpu(plan) else Device()
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    memory = psutil.virtual_memory().available
    return Hardware([Node(cpus_here(), gpus, memory)], device)


def the_cluster(plans: Sequence[Plan], note: Callable[[str], None]) -> Hardware:
    """If one run does not fit but the cluster can grow, wait for it to."""
    try:
        place(plans, present())
    except Unfit as unfit:
        if not is_autoscaling():
            raise
        note(f"Waiting up to an hour for the cluster to grow to {unfit.least}.")
        group = ray.util.placement_group(unfit.least.bundles)
        try:
            ray.wait([group.ready()], timeout=WAIT_SECONDS)
        finally:
            ray.util.remove_placement_group(group)
    return present(_device() if _wants_gpu(plans[0]) else Device())


def _wants_gpu(plan: Plan) -> bool:
    return plan.execution.gpus_per_client != 0


def _device() -> Device:
    """The least of the GPU nodes: Ray's GPUs may be only logical, or older than bfloat16."""
    # The probe holds no GPU, so that it can answer while all are taken.
    sees_gpus = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
    probe = ray.remote(num_cpus=0, max_calls=1, runtime_env=sees_gpus)(local_device)
    nodes = [node["NodeID"] for node in live_nodes() if node["Resources"].get("GPU")]
    found = ray.get([probe.options(scheduling_strategy=on_node(node)).remote() for node in nodes])
    return Device(*map(min, zip(*found, strict=True)))
