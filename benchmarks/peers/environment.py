"""The peers' own Python, and the variables with which every contender runs."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
PEERS = ("flwr[simulation]==1.42.*", "pfl==0.6.*")
SAME_VERSION = ("torch", "torchvision", "timm", "numpy", "scipy", "scikit-image")
"""These do the arithmetic, so the peers get the releases that fedtap has."""
ALSO_IMPORTED = ("filelock", "platformdirs", "psutil", "pyarrow", "pydantic", "ruamel.yaml")
PRIVATE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: loopback, on any system
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
DROPPED = ("RAY_ADDRESS", "OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE", "HTTP_PROXY", "HTTPS_PROXY")


def install_peers(folder: Path) -> Path:
    """The interpreter of a virtual environment apart from fedtap's: Flower pins an older Ray."""
    python, stamp = folder / "bin/python", folder / "installed"
    pinned = [f"{name}=={version(name).partition('+')[0]}" for name in SAME_VERSION]
    wanted = [*PEERS, *pinned, *ALSO_IMPORTED]
    if not stamp.exists() or stamp.read_text().split() != wanted:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        stamp.write_text("\n".join(wanted))
    return python


@contextmanager
def private_variables(cache: Path) -> Iterator[dict[str, str]]:
    """With these, Ray listens on loopback alone, and nothing reports to anyone.

    Ray asks cloud metadata services which cloud it is on, unless HOME holds a certain file.
    """
    with TemporaryDirectory(prefix="fedtap-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        kept = {name: value for name, value in os.environ.items() if name.upper() not in DROPPED}
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        yield kept | PRIVATE | {"HOME": home, "PYTHONPATH": paths, "FEDTAP_CACHE": str(cache)}
