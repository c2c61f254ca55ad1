"""Short hashes of all that decides what a source decodes: its options, its code and its files."""

import hashlib
from collections.abc import Sequence

from fedtap.data.settings import DataSettings
from fedtap.data.source import Source
from fedtap.errors import InputError
from fedtap.provenance import code_fingerprint, digest
from fedtap.provenance.files import named_paths, stamp
from fedtap.provenance.settings import is_plugin, split_plugin


def of_options(source: Source) -> str:
    unused = set(DataSettings.model_fields) - ({"size"} if source.depends_on_size else set())
    options = source.options.model_dump(mode="json", exclude=unused)
    location = split_plugin(source.options.name)[0]
    return digest(location, [cls.__qualname__ for cls in source.readers], options)


def of_files(source: Source, samples: Sequence[str], field: str) -> str:
    stamps, seen = hashlib.sha256(), set()
    for sample in samples:
        for path in source.files(sample, [field]):
            if path in seen:
                continue
            seen.add(path)
            try:
                stat = path.stat()
            except OSError as error:
                raise InputError(
                    f"{path}: {error.strerror}. Sample {sample} needs it for {field}; "
                    "restore the file or take the sample out of its split."
                ) from error
            stamps.update(repr((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return stamps.hexdigest()


def of_code(source: Source) -> str:
    """A plug-in's includes the files that its settings name, in case `files` leaves them out."""
    name, lists_files = source.options.name, source.lists_files
    paths = named_paths(source.options) if is_plugin(name) else ()
    named = [stamp(path) for path in paths if path.is_file() or not lists_files]
    parts = list(zip((name, "sites"), source.readers, strict=False))
    return digest(code_fingerprint("fedtap.data.cache", parts), named)
