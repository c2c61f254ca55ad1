import subprocess
import sys
from pathlib import Path

import pytest

from fedtap.provenance.modules import imports, meaning

TEXT = b"""
def loss(x, *, scale=None, **rest):
    return f"{x:{scale}>4}" + {**rest, "key": 1.0}["key"]
class Empty:
    pass
"""


def test_comments_docstrings_and_layout_do_not_count():
    dressed = b"""\xef\xbb\xbf'''About.'''\r
if TYPE_CHECKING:
    import torch
def loss(
  x, *, scale = None, **rest,  # why
):
  "What."
  return (f'{x:{scale}>4}' +
          {**rest, 'key': 1.}['key'])
class Empty():
    '''Nothing.'''
"""
    assert meaning(dressed) == meaning(TEXT)


def test_the_hash_is_the_same_in_every_python():
    assert meaning(TEXT) == "e29aebe4878f"


def test_all_else_counts():
    texts = ["x = 1", "x = 1.0", "x = True", "x = '1'", "x = b'1'", "x = None", "x = ''", "y = 1"]
    texts += ["x[1:]", "x[:1]", "a - b", "b - a", "f(g(a), b)", "f(g(a, b))", "x = (", "x = (("]
    texts += ["if a:\n b\nc", "if a:\n b\n c", "if a:\n b\nelse:\n c", "x = " + "1 + " * 400 + "1"]
    assert len({meaning(text.encode()) for text in texts}) == len(texts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def later():\n import a.b", {"a", "a.b"}),
        ("from . import c", {"lab.c"}),
        ("from .c import *", {"lab.c", "lab.c.*"}),
        ("from .. import beyond", set()),
        ("importlib.import_module('a')", {"a"}),
        ("import_module(f'a.net_{name}')", {"a", "a.*"}),
        ("__import__(name)", {"lab.*"}),
    ],
)
def test_imports(text, expected):
    assert imports("lab.mine", text.encode(), False) == {"lab", "lab.mine", *expected}


def test_an_unedited_module_in_a_package_without_an_init_is_not_imported_again():
    program = (
        "import benchmarks.peers.nudge as own; from fedtap.methods import METHODS;"
        "assert METHODS['benchmarks.peers.nudge:Nudge'] is own.Nudge"
    )
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
