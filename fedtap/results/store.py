"""An output folder or URI, in which a file appears whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from urllib.parse import urlsplit

import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow.fs import FileSelector, FileSystem, FileType, LocalFileSystem

from fedtap.errors import InputError, StoreError

ASIDE = "damaged"


class Store:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.uri = os.fspath(location)
        """Opens this store in any process. It may hold credentials: show `location` instead."""
        self.filesystem: FileSystem = LocalFileSystem()
        if "://" not in self.uri:
            self.uri = self.root = self.location = str(Path(self.uri).expanduser().resolve())
            return
        scheme = urlsplit(self.uri).scheme
        try:
            self.filesystem, root = FileSystem.from_uri(self.uri)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"the {scheme}:// output cannot be opened: {error}") from None
        self.root = root.rstrip("/")
        self.location = self.root if self.is_local else f"{scheme}://{self.root}"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Store, (self.uri,)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def readers(self) -> int:
        """How many threads read files best. An object store answers slowly, but many at once."""
        return 2 if self.is_local else 16

    def path(self, name: str) -> str:
        """For use with `filesystem`."""
        return f"{self.root}/{name}"

    def names(self, folder: str) -> list[str]:
        selector = FileSelector(self.path(folder), allow_not_found=True)
        return [entry.base_name for entry in self.filesystem.get_file_info(selector)]

    def exists(self, name: str) -> bool:
        return self.filesystem.get_file_info(self.path(name)).is_file

    def read(self, name: str) -> bytes:
        try:
            with self.filesystem.open_input_stream(self.path(name)) as stream:
                return stream.read()
        except OSError as error:  # not every store has an error of its own for a missing file
            if not self.exists(name):
                raise FileNotFoundError(name) from error
            raise StoreError(f"cannot read {self.location}/{name}: {error}") from error

    def write(self, name: str, data: bytes) -> None:
        if self.is_local:
            with self.draft(name) as path:
                path.write_bytes(data)
        else:  # an object store shows an object only once it is complete
            with self._writing(), self.filesystem.open_output_stream(self.path(name)) as stream:
                stream.write(data)

    @contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """In a local store: a file to write, which then takes this name."""
        path = Path(self.path(name))
        draft = path.with_name(f".{path.name}.{token_hex(4)}")  # parquet readers skip dot files
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
            try:
                mode = draft.stat().st_mode
                yield draft
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
                if draft.stat().st_mode != mode:  # safetensors makes its files private
                    draft.chmod(mode)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def link(self, source: str, name: str) -> None:
        """Give a file a second name or, where that cannot be done, a copy."""
        if self.is_local:
            with suppress(OSError):
                Path(self.path(name)).parent.mkdir(parents=True, exist_ok=True)
                return os.link(self.path(source), self.path(name))
        return self.write(name, self.read(source))

    def is_linked(self, name: str) -> bool:
        """Whether its content would outlive it."""
        return self.is_local and Path(self.path(name)).stat().st_nlink > 1

    def set_aside(self, label: str, names: Iterable[str], into: str = ASIDE) -> str:
        """Move those of these files that exist into a new folder, and return where that is."""
        folder = f"{into}/{label}-{token_hex(4)}"
        with self._writing():
            for name in filter(self.exists, names):
                target = self.path(f"{folder}/{name}")
                if self.is_local:
                    Path(target).parent.mkdir(parents=True, exist_ok=True)
                self.filesystem.move(self.path(name), target)
        return f"{self.location}/{folder}"

    def delete(self, name: str) -> None:
        with self._writing():
            if self.exists(name):
                self.filesystem.delete_file(self.path(name))

    def delete_if_empty(self, folder: str) -> None:
        """In some object stores, a folder has gone with its last file."""
        with self._writing():
            found = self.filesystem.get_file_info(self.path(folder))
            if found.type == FileType.Directory and not self.names(folder):
                self.filesystem.delete_dir(self.path(folder))

    @contextmanager
    def lock(self, name: str) -> Iterator[Callable[[], bool]]:
        """Gives a function that tries for a second to take the lock. Object stores have none."""
        lock = FileLock(self.path(f".locks/{name}"), thread_local=False)

        def acquire() -> bool:
            with self._writing(), suppress(Timeout):
                return not self.is_local or bool(lock.acquire(timeout=1))
            return False

        try:
            yield acquire
        finally:
            lock.release(force=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"cannot write to {self.location}: {error.strerror or error}. What it holds is "
                "intact. Make room or mend the access, and run the same command again."
            ) from error
