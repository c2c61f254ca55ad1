import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from fedtap.data import SOURCES, cache, packing
from fedtap.data.source import Source
from fedtap.errors import InputError
from fedtap.tasks.label import Label

pytestmark = pytest.mark.usefixtures("cache_dir")

FIELDS = ["semseg", "depth"]


class Canned(Source):
    """Serves the arrays that it is given, for every sample, and counts its reads."""

    def __init__(self, train=("a", "b"), test=("c",), options=None, shrink_to=None, **arrays):
        super().__init__(Source.Options(**options or {}))
        self.splits = {"train": train, "test": test}
        self.shrink_to = shrink_to
        self.arrays = {
            "image": np.arange(18, dtype=np.uint8).reshape(2, 3, 3),
            "semseg": np.array([[0, 0, 0], [2, 255, 255]]),
            "depth": np.full((2, 3), 1.5),
        } | arrays
        self.reads = []

    @property
    def max_side(self):
        return self.shrink_to

    @property
    def labels(self):
        labels = {kind: Label(kind) for kind in ("depth", "normals", "edge", "sal")}
        return labels | {"semseg": Label("semseg", ("x", "y", "z"))}

    def ids(self, split):
        return self.splits[split]

    def read(self, sample, fields):
        self.reads.append(fields)
        return {field: self.arrays.get(field) for field in fields}


class OnDisk(Canned):
    """Each sample's depth is the number in a text file."""

    depends_on_size = False

    def __init__(self, folder, **arguments):
        super().__init__(**arguments)
        self.folder = folder

    def files(self, sample, fields):
        return [self.folder / f"{sample}.txt"] if "depth" in fields else []

    def read(self, sample, fields):
        depth = float((self.folder / f"{sample}.txt").read_text())
        return super().read(sample, fields) | {"depth": np.full((2, 3), depth)}


@pytest.fixture
def on_disk(root, write):
    for number, sample in enumerate("abc", 1):
        write(f"{sample}.txt", str(number))
    return OnDisk(root)


def stored(cache_dir):
    return sorted(path.suffix for path in cache_dir.iterdir() if path.suffix != ".lock")


def test_samples_of_different_sizes_come_back_as_read_only_views():
    class Ragged(Canned):
        def read(self, sample, fields):
            side = 1 + "abc".index(sample)
            return {
                "image": np.full((side, 2, 3), side, np.uint8),
                "normals": np.full((side, 2, 3), -side / 4),
                "semseg": np.full((side, 2), side - 1),
            }

    data = cache.prepare(Ragged(), ["normals", "semseg"])
    assert (data.train.ids, data.test.ids, len(data.train)) == (("a", "b"), ("c",), 2)
    assert data.train.sizes.tolist() == [[1, 2], [2, 2]]
    assert data.train.get("semseg", 1).tolist() == [[1, 1], [1, 1]]
    assert data.train.dominant("semseg").tolist() == [-1, 1]
    assert data.test.dominant("semseg").tolist() == [2]
    normals = data.test.get("normals", 0)
    assert normals.dtype == np.float16
    assert normals.tolist() == [[[-0.75] * 3] * 2] * 3
    assert not normals.flags.writeable and not normals.flags.owndata
    with pytest.raises(IndexError):
        data.train.get("image", 2)
    with pytest.raises(ValueError, match="not a class map"):
        data.train.dominant("normals")


def test_dominant_passes_over_background_and_ignored_pixels():
    assert cache.prepare(Canned(), ["semseg"]).train.dominant("semseg").tolist() == [2, 2]


def test_only_missing_fields_are_decoded_and_progress_counts_them():
    source, calls = Canned(), []
    cache.prepare(source, ["semseg"], lambda *call: calls.append(call))
    cache.prepare(source, ["semseg"], lambda *call: calls.append(call))
    assert calls == [(0, 3), (1, 3), (2, 3), (3, 3)]
    cache.prepare(source, FIELDS)
    assert source.reads == 3 * [["image", "semseg"]] + 3 * [["image", "depth"]]


def test_samples_are_decoded_side_by_side_unless_the_source_objects(monkeypatch):
    monkeypatch.setattr(packing, "cores", lambda: 3)
    meeting, threads = threading.Barrier(3, timeout=20), set()

    class Together(Canned):
        def read(self, sample, fields):
            meeting.wait()
            return super().read(sample, fields)

    class Alone(Canned):
        thread_safe = False

        def read(self, sample, fields):
            threads.add(threading.get_ident())
            return super().read(sample, fields)

    together, alone = cache.prepare(Together(), FIELDS), cache.prepare(Alone(), FIELDS)
    assert len(threads) == 1
    assert together.fingerprint == alone.fingerprint


def test_fingerprint_follows_content_ids_and_split_alone(tmp_path, monkeypatch):
    def fingerprint(fields=FIELDS, **changes):
        monkeypatch.setenv("FEDTAP_CACHE", str(tmp_path / str(len(list(tmp_path.iterdir())))))
        return cache.prepare(Canned(**changes), fields).fingerprint

    plain = fingerprint()
    assert plain == fingerprint(FIELDS[::-1]) == fingerprint(depth=np.full((2, 3), 1.5, "f4"))
    others = [
        fingerprint(["semseg"]),
        fingerprint(depth=np.full((2, 3), 2.0)),
        fingerprint(test=["d"]),
        fingerprint(train=["a"], test=["b", "c"]),
    ]
    assert len({plain, *others}) == 5


def test_settings_that_do_not_affect_decoding_share_an_entry(on_disk):
    options = {"holdout": 0, "partition": "dirichlet", "alpha": 2, "augment": {"flip": False}}
    key = cache.prepare(Canned(), []).key
    assert cache.prepare(Canned(options=options), []).key == key
    assert cache.prepare(Canned(options={"size": (8, 8)}), []).key != key
    resized = OnDisk(on_disk.folder, options={"size": (8, 8)})
    assert cache.prepare(resized, []).key == cache.prepare(on_disk, []).key


def test_a_change_that_keeps_size_and_date_is_noticed(on_disk, root, write):
    cache.prepare(on_disk, FIELDS)
    before = (root / "b.txt").stat()
    while write("b.txt", "7").stat().st_ctime_ns == before.st_ctime_ns:
        time.sleep(0.01)
    os.utime(root / "b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache.prepare(on_disk, FIELDS).train.get("depth", 1)[0, 0] == 7


def test_reopen_needs_no_source_file_and_falls_back_to_prepare(on_disk, root, cache_dir):
    data = cache.prepare(on_disk, FIELDS)
    root.rename(root.with_name("away"))
    assert cache.reopen(on_disk, FIELDS, data.key).fingerprint == data.fingerprint
    assert cache.reopen(on_disk, ["depth"], data.key).test.get("depth", 0)[0, 0] == 3
    with pytest.raises(InputError, match=r"a\.txt: No such file"):
        cache.prepare(on_disk, FIELDS)
    root.with_name("away").rename(root)
    cache_dir.rename(cache_dir.with_name("another node"))
    assert cache.reopen(on_disk, FIELDS, data.key).fingerprint == data.fingerprint


def test_a_superseded_entry_lasts_as_long_as_a_job_has_it_open(on_disk, write, cache_dir):
    running = cache.prepare(on_disk, ["depth"])
    write("a.txt", "10")
    assert cache.prepare(on_disk, ["depth"]).train.get("depth", 0)[0, 0] == 10
    assert cache.reopen(on_disk, ["depth"], running.key).train.get("depth", 0)[0, 0] == 1
    assert len(stored(cache_dir)) == 3
    del running
    cache.prepare(on_disk, ["depth"])
    assert len(stored(cache_dir)) == 2


def test_long_unused_entries_go_and_other_files_stay(cache_dir):
    cache.prepare(Canned(options={"size": (8, 8)}), FIELDS)
    (cache_dir / "my-own-notes.draft").touch()
    for path in cache_dir.iterdir():
        os.utime(path, (0, 0))
    cache.prepare(Canned(), [])
    assert stored(cache_dir) == [".column", ".draft"]


@pytest.mark.parametrize("length", [0, 5, 60, -1])
def test_a_truncated_cache_file_is_rebuilt(cache_dir, length):
    fingerprint = cache.prepare(Canned(), FIELDS).fingerprint
    for path in cache_dir.glob("*.column"):
        path.write_bytes(path.read_bytes()[:length])
    source = Canned()
    assert cache.prepare(source, FIELDS).fingerprint == fingerprint
    assert len(source.reads) == 3


def test_an_unusable_cache_directory_names_the_variable(cache_dir):
    cache_dir.touch()
    with pytest.raises(InputError, match="Set FEDTAP_CACHE"):
        cache.prepare(Canned(), FIELDS)


def test_a_full_disk_names_the_variable_and_leaves_nothing(cache_dir, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"No space left.*Set FEDTAP_CACHE"):
        cache.prepare(Canned(), FIELDS)
    assert stored(cache_dir) == []


@pytest.mark.parametrize(
    ("field", "array", "message"),
    [
        ("image", np.zeros((2, 3, 3)), "must be uint8"),
        ("image", np.zeros((2, 3), np.uint8), "must be H×W×3"),
        ("semseg", np.full((2, 3), 3), "value 3, but the classes are 0 to 2"),
        ("semseg", np.full((2, 3), 257), "value 257"),
        ("semseg", np.full((2, 3), -1), "value -1"),
        ("semseg", np.zeros((2, 3)), "integer class indices"),
        ("semseg", np.zeros((3, 2), int), "turned or transposed"),
        ("semseg", np.zeros((20, 90), int), "is 20×90 .* image is 2×3"),
        ("sal", np.full((2, 3), 2), "classes are 0 to 1"),
        ("depth", np.full((2, 3), np.nan), "NaN"),
        ("depth", np.full((2, 3), -2.0), "depth -2"),
        ("depth", np.full((2, 3), 1500), "in metres"),
        ("normals", np.zeros((3, 2, 4)), "must be H×W×3"),
        ("normals", np.full((2, 3, 3), 255.0), "unit vectors"),
        ("normals", None, "must return a NumPy array"),
    ],
)
def test_what_a_source_returns_is_checked(cache_dir, field, array, message):
    with pytest.raises(InputError, match=f"{field} of sample a.*{message}"):
        cache.prepare(Canned(**{field: array}), [field])
    assert stored(cache_dir) == []


def test_a_bad_sample_stops_the_build_early():
    source = Canned(train=[str(n) for n in range(500)], depth=None)
    with pytest.raises(InputError, match="sample 0"):
        cache.prepare(source, FIELDS)
    assert len(source.reads) < 50


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": ["a", "b", "a"]}, "train split of Canned repeats a"),
        ({"test": ["b", "a"]}, "both have a and 1 more"),
        ({"test": []}, "test split of Canned has no samples"),
    ],
)
def test_splits_must_be_disjoint_and_filled(splits, message):
    with pytest.raises(InputError, match=message):
        cache.prepare(Canned(**splits), FIELDS)


def test_an_unknown_field_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean depth"):
        cache.prepare(Canned(), ["dept"])


def test_a_label_of_another_size_is_resized_by_nearest_neighbour():
    source = Canned(image=np.zeros((2, 4, 3), np.uint8), semseg=np.array([[0, 2]]))
    assert cache.prepare(source, ["semseg"]).test.get("semseg", 0).tolist() == 2 * [[0, 0, 2, 2]]


def test_shrinking_keeps_thin_edges_and_true_values():
    edge = np.zeros((16, 32), np.uint8)
    edge[4], edge[12:] = 1, 255  # Nearest neighbour would sample rows 2, 6, 10 and 14.
    depth = np.tile(np.repeat([0.0, 3.0], [15, 17]), (16, 1))
    source = Canned(shrink_to=8, image=np.full((16, 32, 3), 9, np.uint8), edge=edge, depth=depth)
    split = cache.prepare(source, ["edge", "depth"]).test
    assert split.get("image", 0).tolist() == np.full((4, 8, 3), 9).tolist()
    assert split.get("edge", 0).tolist() == [8 * [0], 8 * [1], 8 * [0], 8 * [255]]
    assert split.get("depth", 0).tolist() == 4 * [[0, 0, 0, 0, 3, 3, 3, 3]]


READER = """
import sys
import numpy as np
from fedtap.data.source import Source
{}

def grey():
    return GREY

class Mine(Source):
    labels = dict()

    def ids(self, split):
        return [split + str(n) for n in range(20)]

    def read(self, sample, fields):
        return dict(image=np.full((64, 64, 3), grey(), np.uint8))
"""

BUILD = """
from fedtap.data import cache

def pause_halfway(done, total):
    if done == total // 2:
        print("halfway", flush=True)
        sys.stdin.readline()

print("starting", flush=True)
print(cache.prepare(Mine(Mine.Options()), [], pause_halfway).test.get("image", 19)[0, 0, 0])
"""


@pytest.fixture
def start(write):
    """Starts a script that has no `__main__` guard and defines its own source."""
    script, started = write("job.py", READER.format("GREY = 7") + BUILD), []

    def launch():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(job := subprocess.Popen([sys.executable, script], **pipes))
        assert job.stdout.readline() == "starting\n"
        return job

    yield launch
    for job in started:
        with job:
            job.kill()


@pytest.mark.parametrize("next_job", ["the same", "another"])
def test_a_killed_build_is_never_used_and_is_cleared_away(start, cache_dir, next_job):
    job = start()
    assert job.stdout.readline() == "halfway\n"
    job.kill()
    assert job.wait() == -signal.SIGKILL
    assert stored(cache_dir) == [".draft"]
    if next_job == "the same":
        assert start().communicate("\n")[0] == "halfway\n7\n"
    else:
        cache.prepare(Canned(), [])
    assert stored(cache_dir) == [".column"]


def test_a_second_builder_waits_for_the_first(start, cache_dir):
    first = start()
    assert first.stdout.readline() == "halfway\n"
    second = start()
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(0.5)
    assert first.communicate("\n")[0] == "7\n"
    assert second.communicate("\n")[0] == "7\n"
    assert stored(cache_dir) == [".column"]


def test_a_class_without_a_file_is_rebuilt_when_its_code_changes():
    def run_cell(text):
        notebook = {"__name__": "notebook"}
        exec(text, notebook)
        return cache.prepare(notebook["Mine"](Source.Options()), [])

    text = READER.format("GREY = 7")
    edits = [text, text, text.replace("= 7", "= 8"), text.replace("return GREY", "return GREY + 2")]
    results = [run_cell(edit) for edit in edits]
    assert [data.test.get("image", 0)[0, 0, 0] for data in results] == [7, 7, 8, 9]
    assert results[0].key == results[1].key


def test_an_edited_plug_in_replaces_its_entry(write, cache_dir, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for grey in (7, 8):
        name = str(write("plug_in.py", READER.format(f"GREY = {grey}")))
        source = SOURCES[name](Source.Options(name=name))
        assert cache.prepare(source, []).test.get("image", 0)[0, 0, 0] == grey
    assert stored(cache_dir) == [".column"]


@pytest.mark.parametrize("package", ["", "lab."])
def test_an_edit_to_a_module_that_the_reader_imports_is_noticed(write, root, package):
    folder = Path(package.rstrip("."))
    write(folder / ("__init__.py" if package else "unrelated.py"), "")
    reader = READER.format(f"from {package}tables import value").replace("GREY", "value()")
    write(folder / "reader.py", reader)
    command = [sys.executable, "-B", "-c", f"from {package}reader import *{BUILD}"]
    for grey in ("7", "8"):
        write(folder / "tables.py", f"def value(): return {grey}")
        output = subprocess.check_output(command, cwd=root, input="\n", text=True)
        assert output.split()[-1] == grey


def test_readers_answer_for_their_labels_without_heavy_imports():
    script = """
import json, sys
from fedtap.data import SOURCES, cache
extra = {"folder": {"labels": {"roads": {"kind": "sal"}}}}
for name in ("nyud", "pascal-context", "folder"):
    assert SOURCES[name](SOURCES[name].Options(root="nowhere", **extra.get(name, {}))).labels
print(json.dumps(list(sys.modules)))
"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"torch", "scipy", "skimage", "ray"} & set(loaded)
