import sys
from textwrap import dedent

import pytest

from fedtap.provenance import plugins


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    """The modules that a test makes are gone after it."""
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.setattr(plugins, "_pinned", {})
    monkeypatch.setattr(plugins, "_unloaded", set())
    monkeypatch.setattr(plugins, "opened", {})
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.fixture
def write(tmp_path):
    def write(name, text=""):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text))
        return file

    return write
