from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """An empty cache for one test."""
    monkeypatch.setenv("FEDTAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def root(tmp_path, cache_dir):
    """Where `write` puts a data set."""
    return tmp_path / "mes données" / "set"


@pytest.fixture
def write(root):
    """Saves text, bytes, MATLAB variables or an array below `root`, as the extension says."""

    def save(name, content, dtype=np.uint8, palette=None, **options):
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif isinstance(content, dict):
            savemat(path, content)
        elif path.suffix == ".npy":
            np.save(path, np.array(content, dtype))
        else:
            picture = Image.fromarray(np.array(content, dtype))
            if palette:
                picture.putpalette(palette)
            picture.save(path, **options)
        return path

    return save
