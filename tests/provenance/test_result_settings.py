import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fedtap.provenance import result_settings, short_name

STORED = json.loads(pd.read_parquet(Path(__file__).parents[1] / "results/format-1/runs").config[0])


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("fedavg", "fedavg"),
        ("/home/me/good.py:Mine", "good:Mine"),
        ("package.good:Mine", "good:Mine"),
        ("good:Mine", "good:Mine"),
        ("/home/me/good.v2.py:Mine", "good.v2:Mine"),
        ("/home/me/good.py", "good"),
    ],
)
def test_short_name(name, short):
    assert short_name(name) == short


def test_only_the_keys_that_place_a_run_are_dropped():
    config = STORED | {"data": STORED["data"] | {"root": "/data"}}
    expected = STORED | {"execution": {"threads": 1}, "eval": dict(STORED["eval"])}
    del expected["name"], expected["eval"]["threads"]
    assert result_settings(config) == expected
    assert config["data"]["root"] == "/data"


def test_plugins_are_named_without_importing_them_or_torch_or_ray():
    config = {
        "method": {"name": "/gone/a.py:A"},
        "data": {"name": "gone.b:B"},
        "tasks": {"edge": {"kind": "/gone/c.py:C"}, "sal": {"kind": None}},
    }
    script = (
        "import json, sys, fedtap.provenance\n"
        f"print(json.dumps(fedtap.provenance.result_settings({config})))\n"
        "assert not {'torch', 'ray'} & set(sys.modules)"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", script])) == {
        "method": {"name": "a:A"},
        "data": {"name": "b:B"},
        "tasks": {"edge": {"kind": "c:C"}, "sal": {"kind": None}},
    }
