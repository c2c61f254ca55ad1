import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

from fedtap.data import SOURCES, cache, column, packing
from fedtap.data.source import Source
from fedtap.errors import InputError
from fedtap.tasks.label import Label

pytestmark = pytest.mark.usefixtures("cache_dir")

FIELDS = ["semseg", "depth"]
DEPTH = np.array([[1, 1, 1], [1, 1, 1.5]])


class Canned(Source):
    """Serves the arrays that it is given, but darker pictures for testing, and counts its reads."""

    def __init__(self, train=("a", "b"), test=("c",), options=None, shrink_to=None, **arrays):
        super().__init__(Source.Options(**options or {}))
        self.splits = {"train": train, "test": test}
        self.shrink_to = shrink_to
        self.arrays = {
            "image": np.arange(18, dtype=np.uint8).reshape(2, 3, 3),
            "semseg": np.array([[0, 0, 0], [2, 255, 255]]),
            "depth": DEPTH,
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

    def files(self, sample, fields):
        return ()

    def read(self, sample, fields):
        self.reads.append(fields)
        image = self.arrays["image"] // (1 + (sample in self.splits["test"]))
        return {field: self.arrays.get(field) for field in fields} | {"image": image}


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
        return super().read(sample, fields) | {"depth": depth * DEPTH}


@pytest.fixture
def on_disk(root, write):
    for number, sample in enumerate("abc", 1):
        write(f"{sample}.txt", str(number))
    return OnDisk(root)


def stored(cache_dir):
    suffixes = (path.suffix for path in cache_dir.iterdir())
    return sorted(suffix for suffix in suffixes if suffix not in (".lock", ".checked"))


def test_samples_of_different_sizes_come_back_as_read_only_views():
    class Ragged(Canned):
        def read(self, sample, fields):
            side = 1 + "abc".index(sample)
            return {
                "image": np.full((side, 2, 3), side, np.uint8),
                "normals": np.tile([[[-side / 4], [0.5]]], (side, 1, 3)),
                "semseg": np.tile([0, side - 1], (side, 1)),
            }

    data = cache.prepare(Ragged(), ["normals", "semseg"])
    assert (data.train.ids, data.test.ids, len(data.train)) == (("a", "b"), ("c",), 2)
    assert data.train.sizes.tolist() == [[1, 2], [2, 2]]
    assert data.train.get("semseg", 1).tolist() == [[0, 1], [0, 1]]
    assert data.train.dominant("semseg").tolist() == [-1, 1]
    assert data.test.dominant("semseg").tolist() == [2]
    normals = data.test.get("normals", 0)
    assert normals.dtype == np.float16
    assert normals.tolist() == [[[-0.75] * 3, [0.5] * 3]] * 3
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
    assert plain == fingerprint(FIELDS[::-1]) == fingerprint(depth=DEPTH.astype("f4"))
    others = [
        fingerprint(["semseg"]),
        fingerprint(depth=2 * DEPTH),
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
    assert len(list(cache_dir.glob("*.checked"))) == 1


def test_an_old_entry_that_is_still_in_use_stays(cache_dir):
    cache.prepare(Canned(options={"size": (8, 8)}), [])
    os.utime(*cache_dir.glob("*.column"), (0, 0))
    cache.prepare(Canned(), [])
    assert stored(cache_dir) == [".column", ".column"]


def test_releases_with_other_locks_can_share_the_folder(cache_dir):
    """An earlier one deletes any unlocked draft that is named by three hashes alone."""
    hashes = "-".join(3 * [12 * "[0-9a-f]"])
    key = cache.prepare(Canned(), []).key
    assert not list(cache_dir.glob(f"{hashes}.*"))
    theirs = [cache_dir / f"{key.partition('-')[2]}.{end}" for end in ("draft", "column")]
    for path in theirs:
        path.touch()
        os.utime(path, (0, 0))
    cache.prepare(Canned(), [])
    assert all(path.exists() for path in theirs)


def test_the_locks_leave_a_users_own_lock_files_alone(cache_dir):
    cache_dir.mkdir()
    own = [cache_dir / f"{number:02x}.lock" for number in range(256)]
    for path in own:
        path.write_text("mine")
    cache.prepare(Canned(), [])
    assert {path.read_text() for path in own} == {"mine"}


def flip_a_bit(cache_dir, data, position):
    path = cache_dir / f"{data.key}.column"
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("position", [0, 50, 80, -20, -5, -1])
@pytest.mark.parametrize("opening", ["prepare", "reopen"])
def test_a_flipped_bit_anywhere_has_the_file_rebuilt(cache_dir, opening, position):
    source = Canned()
    data = cache.prepare(source, [])
    flip_a_bit(cache_dir, data, position)
    again = cache.reopen(source, [], data.key) if opening == "reopen" else cache.prepare(source, [])
    assert len(source.reads) == 6
    assert again.train.get("image", 0).ravel().tolist() == list(range(18))
    assert again.fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("opening", "age", "read"), [("reopen", -5, False), ("reopen", 5, True), ("prepare", -5, True)]
)
def test_only_reopening_trusts_a_check_and_only_a_recent_one(
    cache_dir, monkeypatch, opening, age, read
):
    data, pieces = cache.prepare(Canned(), []), []
    checked = time.time() + 1
    os.utime(cache_dir / f"{data.key}.checked", (checked, checked))
    monkeypatch.setattr(time, "time", lambda: checked + column.TRUST_SECONDS + age)
    monkeypatch.setattr(column, "crc32", lambda *args: pieces.append(args) or zlib.crc32(*args))
    cache.reopen(Canned(), [], data.key) if opening == "reopen" else cache.prepare(Canned(), [])
    assert bool(pieces) == read


def test_a_source_that_names_no_files_is_read_to_see_a_change(on_disk, write):
    class Silent(OnDisk):
        files = Source.files

    source = Silent(on_disk.folder)
    key = cache.prepare(source, FIELDS).key
    assert cache.prepare(source, FIELDS).key == key
    write("b.txt", "7")
    assert cache.prepare(source, FIELDS).train.get("depth", 1)[0, 0] == 7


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
        ("depth", np.full((2, 3), 1500.0), "too far to be scored"),
        ("normals", np.tile([0.5, 0.5, 1], (2, 3, 1)), "unit vectors, from −1 to 1"),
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


@pytest.mark.parametrize(
    ("field", "array"),
    [
        ("sal", [[0, 0, 0], [0, 255, 255]]),
        ("edge", [[1, 1, 1], [1, 1, 1]]),
        ("semseg", [[255, 255, 255], [255, 255, 255]]),
        ("depth", [[0, 2.0, 2], [2, 2, 2]]),
        ("normals", 2 * [[[0, 0, 0], [0, 0, 1.0], [0, 0, 1]]]),
    ],
)
def test_a_constant_label_is_refused_even_from_the_cache(field, array):
    for _ in range(2):
        with pytest.raises(InputError, match=f"{field} of sample a.*train split.*no two labelled"):
            cache.prepare(Canned(**{field: np.array(array)}), [field])


def test_a_label_may_vary_between_samples_but_must_do_so_in_each_split():
    class Even(Canned):
        def read(self, sample, fields):
            return super().read(sample, fields) | {"sal": np.full((2, 3), sample in "bd")}

    assert len(cache.prepare(Even(test=["c", "d"]), ["sal"]).test) == 2
    with pytest.raises(InputError, match="throughout the test split"):
        cache.prepare(Even(), ["sal"])


def test_a_label_of_another_size_is_resized_only_on_request():
    arrays = {"image": np.full((2, 4, 3), 9, np.uint8), "semseg": np.array([[0, 2]])}
    with pytest.raises(InputError, match=r"is 1×2 .* is 2×4.*data\.resize_labels=true"):
        cache.prepare(Canned(**arrays), ["semseg"])
    data = cache.prepare(Canned(options={"resize_labels": True}, **arrays), ["semseg"])
    assert data.test.get("semseg", 0).tolist() == 2 * [[0, 0, 2, 2]]


@pytest.mark.parametrize("resize", [False, True])
def test_a_cropped_label_is_never_stretched(resize):
    arrays = {"image": np.ones((480, 640, 3), np.uint8), "semseg": np.eye(425, 560, dtype=int)}
    with pytest.raises(InputError, match=r"425×560 .* 480×640\. Crop both alike, or take"):
        cache.prepare(Canned(options={"resize_labels": resize}, **arrays), ["semseg"])


def test_shrinking_keeps_thin_edges_and_true_values():
    edge = np.zeros((16, 32), np.uint8)
    edge[4], edge[12:] = 1, 255  # Nearest neighbour would sample rows 2, 6, 10 and 14.
    depth = np.tile(np.repeat([0.0, 3.0, 4.0], [15, 13, 4]), (16, 1))
    source = Canned(shrink_to=8, image=np.full((16, 32, 3), 9, np.uint8), edge=edge, depth=depth)
    split = cache.prepare(source, ["edge", "depth"]).test
    assert split.get("image", 0).tolist() == np.full((4, 8, 3), 4).tolist()
    assert split.get("edge", 0).tolist() == [8 * [0], 8 * [1], 8 * [0], 8 * [255]]
    assert split.get("depth", 0).tolist() == 4 * [[0, 0, 0, 0, 3, 3, 3, 4]]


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

    def files(self, sample, fields):
        return ()

    def read(self, sample, fields):
        return dict(image=np.full((64, 64 + ("test" in sample), 3), grey(), np.uint8))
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


def test_an_edited_plug_in_replaces_its_entry(write, cache_dir, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for grey in (7, 8):
        name = str(write("plug_in.py", READER.format(f"GREY = {grey}")))
        options = SOURCES.options(name)(name=name)
        source = SOURCES[name](options)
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
