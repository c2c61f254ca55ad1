"""Against a mock of a store such as gs://, whose folders exist only through their files."""

from io import BytesIO
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow.fs import FileInfo, FileSystemHandler, FileType, PyFileSystem

import fedtap


class Bucket(FileSystemHandler):
    def __init__(self):
        self.files = {}

    def get_type_name(self):
        return "bucket"

    def _under(self, folder):
        start = f"{folder}/"
        return {start + p[len(start) :].split("/")[0] for p in self.files if p.startswith(start)}

    def get_file_info(self, paths):
        folder = {True: FileType.Directory, False: FileType.NotFound}
        return [
            FileInfo(path, FileType.File if path in self.files else folder[bool(self._under(path))])
            for path in paths
        ]

    def get_file_info_selector(self, selector):
        return self.get_file_info(self._under(selector.base_dir))

    def open_input_stream(self, path):
        if path not in self.files:
            raise OSError("no such object")
        return pa.BufferReader(self.files[path])

    def open_output_stream(self, path, metadata):
        stream = BytesIO()
        stream.close = lambda: self.files.update({path: stream.getvalue()})
        return pa.PythonFile(stream, "w")

    def move(self, source, target):
        self.files[target] = self.files.pop(source)

    def delete_file(self, path):
        del self.files[path]

    def delete_dir(self, path):
        raise OSError("google::cloud::Status(NOT_FOUND: Permanent error)")

    normalize_path = staticmethod(str)
    create_dir = copy_file = delete_dir_contents = delete_root_dir_contents = None
    open_input_file = open_append_stream = None


@pytest.mark.parametrize("every", [2, 100])
def test_a_run_ends_with_or_without_checkpoints_to_delete(every, run_tiny, monkeypatch):
    bucket = Bucket()
    opener = SimpleNamespace(from_uri=lambda uri: (PyFileSystem(bucket), "b"))
    monkeypatch.setattr("fedtap.results.store.FileSystem", opener)
    results = run_tiny("method.name=local", f"execution.checkpoint_every={every}", out="mock://b")
    assert results.runs["status"].item() == "done" and not bucket._under("b/checkpoints")

    bucket.files[f"b/rounds/{results.runs['run_id'].item()}.parquet"] = b"half a file"
    run_tiny("method.name=local", out="mock://b")
    assert b"half a file" in bucket.files.values() and not fedtap.load_results("mock://b").damaged
