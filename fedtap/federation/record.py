"""A run's row in the `runs` table."""

import json
import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from fedtap.federation.plan import Plan

LIBRARIES = ("fedtap", "torch", "timm", "ray", "numpy", "scipy", "scikit-image", "pillow")


def run_row(plan: Plan, status: str, **outcome: Any) -> dict[str, Any]:
    config = plan.config
    return {
        "run_id": plan.run_id,
        "status": status,
        "scenario": config["name"],
        "method": config["method"]["name"],
        "seed": config["seed"],
        **{key: _number(config["method"].get(key)) for key in ("M", "tau_k", "delta_add")},
        "clients_per_task": config["clients_per_task"],
        "finished": datetime.now(UTC),
        "device": plan.device,
        "config": json.dumps(config, ensure_ascii=False),
        "point": None if plan.point is None else json.dumps(plan.point, ensure_ascii=False),
        "versions": _versions(),
        "settings_id": plan.settings_id,
        "code_fingerprint": plan.code,
        "data_fingerprint": plan.data_fingerprint,
        "weights_fingerprint": plan.weights_fingerprint,
        **outcome,
    }


def _number(value: Any) -> float | None:
    """A plug-in may give these names another meaning."""
    return value if isinstance(value, int | float) else None


@cache
def _versions() -> str:
    return json.dumps({"python": platform.python_version()} | {n: version(n) for n in LIBRARIES})
