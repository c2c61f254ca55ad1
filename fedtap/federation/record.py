"""A run's row in the `runs` table."""

import json
import platform
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from fedtap.federation.plan import Plan
from fedtap.provenance import short_name

LIBRARIES = (
    *("fedtap", "torch", "timm", "transformers", "ray"),
    *("numpy", "scipy", "scikit-image", "pillow"),
)
SWEPT = {"M": int, "tau_k": float, "delta_add": float}
"""A method's keys that have a column, if they are of its type."""


def run_row(plan: Plan, status: str, **outcome: Any) -> dict[str, Any]:
    config = plan.config
    about = {name: getattr(plan, name) for name in ("ingredients", "idle", "resets_optimizer")}
    return {
        "run_id": plan.run_id,
        "status": status,
        "scenario": config["name"],
        "method": short_name(config["method"]["name"]),
        "seed": config["seed"],
        **{key: value for key, value in config["method"].items() if type(value) is SWEPT.get(key)},
        "clients_per_task": config["clients_per_task"],
        "finished": datetime.now(UTC),
        "device": plan.device,
        "config": json.dumps(config, ensure_ascii=False),
        "point": None if plan.point is None else json.dumps(plan.point, ensure_ascii=False),
        "versions": json.dumps(_versions() | about),
        "settings_id": plan.settings_id,
        "code_fingerprint": plan.code,
        "data_fingerprint": plan.data_fingerprint,
        "weights_fingerprint": plan.weights_fingerprint,
        **outcome,
    }


@cache
def _versions() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):  # transformers is an extra
            versions[name] = version(name)
    return versions
