import sys

import pytest

from fedtap.cli import main


@pytest.fixture
def fedtap(monkeypatch, capsys, tmp_path):
    """Calls the command in this process; gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedtap", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, "".join(capsys.readouterr())

    return call
