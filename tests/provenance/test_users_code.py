"""An id describes the code that ran, wherever it lies and whenever it was edited."""

import importlib
import os
import py_compile
import subprocess
import sys
from importlib.util import spec_from_file_location

import pytest

import fedtap
from fedtap.config.layers import load_scenario
from fedtap.errors import InputError, RunError
from fedtap.federation.plan import Device
from fedtap.federation.planner import Planner, open_plan

METHOD = """
from fedtap.methods.base import Method
{top}
class Mine(Method):
    def train(self, client):
        {inside}
        return float({loss})
"""
SOURCE = """
import numpy as np
from fedtap.data.source import Source
from fedtap.tasks.label import Label
{top}
class Grey(Source):
    class Options(Source.Options):
        table: str = ""

    labels = dict(sal=Label("sal"))

    def ids(self, split):
        return [split + str(n) for n in range(12)]

    def read(self, sample, fields):
        image = np.full((16, 16, 3), {grey}, np.uint8)
        image[0, 0] = len(sample), int(sample.lstrip("traines")), "test" in sample
        return dict(image=image, sal=np.eye(16, dtype=np.uint8))
"""
TASK = "from fedtap.tasks.saliency import Saliency\n{top}\nclass Soft(Saliency): pass"


def method(top="", inside="", loss="helper.VALUE"):
    return METHOD.format(top=top, inside=inside, loss=loss)


@pytest.fixture
def plan(tiny):
    return lambda *overrides: Planner().plan(load_scenario(tiny, overrides)).on(Device())


@pytest.fixture
def look(plan):
    """A method's run id, and the loss that it gives."""

    def look(name, *overrides):
        planned = plan(f"method.name={name}", *overrides)
        return planned.run_id, open_plan(planned).method().train(None)

    return look


def test_spellings_and_copies_are_one_method(plan, write, tmp_path):
    file, copy = (write(f"{folder}/m.py", method(loss=1)) for folder in "ab")
    write("c/lab/__init__.py", '"""Ours."""')
    write("c/lab/m.py", method(loss=1) + "# a comment")
    sys.path.append(str(tmp_path / "c"))
    names = [file, f"{file}:Mine", "m:Mine", copy, "lab.m:Mine"]
    plans = [plan(f"method.name={name}") for name in names]
    assert len({(each.run_id, each.settings_id) for each in plans}) == 1


def test_the_table_has_short_names_and_a_renamed_copy_is_already_done(run_tiny, write, tmp_path):
    for name, loss in (("good", 1), ("bad", 2), ("renamed", 1)):
        file = write(f"{name}.py", method(loss=loss))
        run_tiny(f"method.name={file}", "rounds=5", out=tmp_path / "out")
    runs = fedtap.load_results(tmp_path / "out").runs
    assert sorted(runs.method) == ["bad:Mine", "good:Mine"] and runs.settings_id.nunique() == 2


def test_two_classes_of_one_file_differ(plan, write):
    file = write("m.py", method(loss=1) + "class Other(Mine): pass")
    assert plan(f"method.name={file}:Mine").run_id != plan(f"method.name={file}:Other").run_id


def test_a_class_from_a_factory_is_found_under_its_recorded_name(look, write):
    assert look(write("m.py", method(loss=1) + "Mine.__name__ = 'Made'"))[1] == 1


LAYOUTS = {
    "beside": (method("import helper"), "here/helper.py", {}),
    "in a function": (method(inside="import helper"), "here/helper.py", {}),
    "on the path": (method("import helper"), "path/helper.py", {}),
    "by a literal": (method("helper = __import__('helper')"), "here/helper.py", {}),
    "by a computed name": (method("helper = __import__('HELPER'.lower())"), "here/helper.py", {}),
    "three deep": (
        method("import helper"),
        "path/lab/deep/leaf.py",
        {
            "here/helper.py": "from lab import VALUE",
            "path/lab/__init__.py": "from .deep import leaf\nVALUE = leaf.VALUE",
            "path/lab/deep/__init__.py": "",
        },
    ),
    "without __init__": (method("from lab import helper"), "here/lab/helper.py", {}),
    "on a path that it adds": (
        method("import sys\nsys.path.insert(0, __file__[:-9] + 'lib')\nimport helper"),
        "lib/helper.py",
        {},
    ),
}


@pytest.mark.parametrize(("text", "helper", "others"), LAYOUTS.values(), ids=LAYOUTS)
def test_an_edit_to_a_helper_takes_effect_under_a_new_id(
    text, helper, others, look, write, tmp_path
):
    for name, other in others.items():
        write(name, other)
    file, seen = write("here/m.py", text), []
    sys.path.append(str(tmp_path / "path"))
    for version in ("VALUE = 1", "VALUE = 2", "VALUE = 1  # again"):
        write(helper, version)
        seen.append(look(file))
    (first, one), (second, two), again = seen
    assert (one, two) == (1, 2) and first != second and again == (first, 1)


def test_an_editable_install_counts_and_a_library_does_not(look, write, tmp_path, monkeypatch):
    class Editable:
        def find_spec(name, path, target=None):
            if name == "lab":
                return spec_from_file_location(name, tmp_path / "src/__init__.py")
            return None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Editable])
    sys.path.append(str(tmp_path / "site-packages"))
    file, ids = write("here/m.py", method("import library\nfrom lab import helper")), []
    write("src/__init__.py")
    for library, helper in ((1, 1), (2, 1), (2, 2)):
        write("site-packages/library.py", f"VALUE = {library}")
        write("src/helper.py", f"VALUE = {helper}")
        write("here/unrelated.py", f"VALUE = {library}")
        ids.append(look(file)[0])
    assert ids[0] == ids[1] != ids[2]


def test_helpers_that_swap_their_text_give_another_id(look, write):
    file, ids = write("m.py", method("import a, b", loss="a.VALUE - b.VALUE")), set()
    for names in ("ab", "ba"):
        for value, name in enumerate(names):
            write(f"{name}.py", f"VALUE = {value}")
        ids.add(look(file)[0])
    assert len(ids) == 2


def test_a_helper_that_the_user_imported_and_reloaded(look, write, tmp_path):
    file = write("m.py", method("import helper"))
    sys.path.append(str(tmp_path))
    write("helper.py", "VALUE = 1")
    importlib.import_module("helper")
    write("helper.py", "VALUE = 22")
    run_id, loss = look(file)
    assert loss == 22
    write("helper.py", "VALUE = 333")
    assert importlib.reload(sys.modules["helper"]).VALUE == 333
    write("helper.py", "VALUE = 22")
    assert look(file) == (run_id, 22)


def test_modules_imported_before_fedtap_are_loaded_again_only_if_they_must_be(write, tmp_path):
    """`cached` has a stale .pyc file, `edited` is edited, and `user` holds its old value."""
    write("cached.py", "VALUE = 1")
    stat = (tmp_path / "cached.py").stat()
    py_compile.compile(tmp_path / "cached.py")
    os.utime(write("cached.py", "VALUE = 2"), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    write("edited.py", "VALUE = 1")
    write("user.py", "from edited import VALUE")
    write("kept.py")
    write("first.py", "import cached, edited, kept")
    write("second.py", "import user")
    script = """
import pathlib, time
time.sleep(0.05)
start = time.time() - 0.025
import cached, user, kept
assert cached.VALUE == 1
pathlib.Path("edited.py").write_text("VALUE = 2")
from fedtap.provenance import plugins
plugins._process_start = lambda: start  # the system rounds it by up to a second
first, second = plugins.load("first.py"), plugins.load("second.py")
print(first.cached.VALUE, first.edited.VALUE, second.user.VALUE, first.kept is kept)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["2", "2", "2", "True"]


def test_an_edit_in_the_middle_of_a_run_does_not_reach_it(plan, write):
    file = write("m.py", method(inside="import helper"))
    write("helper.py", "VALUE = 1")
    setup = open_plan(planned := plan(f"method.name={file}"))
    write("helper.py", "VALUE = 2")
    write("m.py", method(loss=3))
    assert setup.method().train(None) == 1
    with pytest.raises(RunError, match="other code"):
        open_plan(planned)


@pytest.mark.parametrize("where", ["top", "inside"])
def test_two_methods_keep_their_own_helpers_of_one_name(where, plan, write):
    for value in (1, 2):
        write(f"{value}/helper.py", f"VALUE = {value}")
    files = [write(f"{value}/m.py", method(**{where: "import helper"})) for value in (1, 2)]
    plans = [plan(f"method.name={file}") for file in files]
    assert [open_plan(each).method().train(None) for each in 2 * plans] == [1, 2, 1, 2]
    assert plans[0].run_id != plans[1].run_id


def test_one_run_cannot_have_two_helpers_of_one_name(plan, write):
    for value in (1, 2):
        write(f"{value}/helper.py", f"VALUE = {value}")
    mine = write("1/m.py", method("import helper"))
    task = write("2/t.py", TASK.format(top="import helper"))
    with pytest.raises(InputError, match="different modules named helper"):
        plan(f"method.name={mine}", f"tasks.sal.kind={task}")


def test_a_tasks_code_counts_and_its_path_does_not(plan, write):
    texts = {"a/t.py": "", "b/t.py": "", "c/t.py": "X = 1"}
    files = [write(name, TASK.format(top=top)) for name, top in texts.items()]
    first, copy, edited = (plan(f"tasks.sal.kind={file}") for file in files)
    assert first.run_id == copy.run_id != edited.run_id
    assert first.config["tasks"]["sal"]["kind"] == f"{files[0]}:Soft"


@pytest.fixture
def grey(write):
    """The data that a run of a source gets."""

    def grey(file, *overrides):
        scenario = write("grey.yaml", f"tasks: {{sal: active}}\ndata.name: {file}")
        plan = Planner().plan(load_scenario(scenario, ["train.batch_size=2", *overrides]))
        dataset = open_plan(plan.on(Device())).dataset
        assert dataset.key == plan.cache_key
        return dataset.test.get("image", 0)[5, 5, 0], dataset.key

    return grey


def test_the_cache_follows_a_sources_imports(grey, write):
    file, seen = write("s.py", SOURCE.format(top="import middle", grey="middle.last.GREY")), []
    write("middle.py", "import last")
    for text in ("GREY = 7", "GREY = 7  # a comment", "GREY = 8"):
        write("last.py", text)
        seen.append(grey(file))
    assert seen[0] == seen[1] and [value for value, _ in seen] == [7, 7, 8]


@pytest.mark.parametrize(("named", "rest"), [("greys/a.txt", ""), ("greys", "/a.txt")])
def test_the_cache_watches_what_a_sources_settings_name(named, rest, grey, write, tmp_path):
    file = write("s.py", SOURCE.format(top="", grey=f"np.loadtxt(self.options.table + {rest!r})"))
    for value in (7, 88):
        write("greys/a.txt", str(value))
        assert grey(file, f"data.table={tmp_path / named}")[0] == value


def test_a_file_that_a_methods_settings_name_counts_unless_it_is_tagged(plan, write):
    options = """
    class Options(Method.Options):
        table: str
        log: Annotated[str, Placement]
        separator: str = "/"
"""
    top = "from typing import Annotated\nfrom fedtap.settings import Placement"
    file, plans = write("m.py", method(top, loss=1) + options), []
    for table, log in (("1", "a"), ("1", "bb"), ("22", "bb")):
        named = [f"method.table={write('table.txt', table)}", f"method.log={write('log.txt', log)}"]
        plans.append(plan(f"method.name={file}", *named))
    assert plans[0].run_id == plans[1].run_id != plans[2].run_id
    with pytest.raises(RunError, match=r"table\.txt is not as it was"):
        plans[0].scenario()


@pytest.mark.parametrize("reader", ["here/m.py", "here/helper.py"])
def test_a_file_that_is_read_at_import_counts_and_one_that_is_written_does_not(reader, look, write):
    reading = (
        "import pathlib\nhere = pathlib.Path(__file__).parent\n"
        "VALUE = (here.parent / 'value.json').read_text()\n"
        "with open(here / 'log.txt', 'a') as log: log.write('imported')"
    )
    write("here/helper.py", reading)
    top = reading if reader == "here/m.py" else "from helper import VALUE"
    file, seen = write("here/m.py", method(top, loss="VALUE")), []
    for value in "121":
        write("value.json", value)
        seen.append(look(file))
    (first, one), (second, two), again = seen
    assert (one, two) == (1, 2) and first != second and again == (first, 1)


def test_the_cache_follows_a_file_that_a_source_reads_at_import(grey, write):
    top = "GREY = np.loadtxt(__file__[:-4] + 'grey.txt')"
    file = write("s.py", SOURCE.format(top=top, grey="GREY") + "    def files(*_): return ()")
    for value in (7, 8):
        write("grey.txt", str(value))
        assert grey(file)[0] == value
