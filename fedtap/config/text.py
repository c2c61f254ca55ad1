"""YAML 1.2 files and `key=value` arguments as plain Python values."""

import re
from collections.abc import Iterable, Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from fedtap.errors import InputError
from fedtap.settings import Written

MAX_BYTES = 256 * 1024
MAX_VALUES = 100_000
"""In one file, with every alias expanded."""
TEXT_KEYS = ("name", "extends", "scenario", "data.root")
"""Their values are taken as typed, even if they look like a number or a date."""
NOT_TEXT = (":int", ":float", ":timestamp")
DECIMAL_COMMA = re.compile(r"\d+,0\d+|\d+,\d+, +\d+,\d+")
"""In a list, where YAML would take it for two numbers."""
PLACEHOLDER = re.compile(r"\{(id|split|site)\}")
"""In a pattern of file names, where YAML would take it for a mapping."""

Overrides = Mapping[str, Any] | Iterable[str]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 1024} KiB")
        content = _parse(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of `key: value`")
    return _written_in(path.parent.absolute(), content)


def dump_yaml(content: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(content, text)
    return text.getvalue()


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Dotted keys with their values. A later one wins."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed: dict[str, Any] = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals and text):
            raise InputError(f"{override}: an override is written key=value, such as rounds=20")
        parsed.pop(key, None)
        try:
            parsed[key] = text if key in TEXT_KEYS else _parse_value(text)
        except InputError as error:
            raise InputError(f"{key}={text}: {error}") from None
    return parsed


def _written_in(folder: Path, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _written_in(folder, member) for key, member in value.items()}
    if isinstance(value, list):
        return [_written_in(folder, member) for member in value]
    if isinstance(value, str):
        value = Written(value)
        value.folder = folder
    return value


def _parse_value(text: str) -> Any:
    """Text with a colon or a hash in it, such as a plug-in's path, stays text."""
    plain = text[0] not in "[{'\""
    is_text = PLACEHOLDER.match(text) or (plain and any(mark in text for mark in ":# "))
    return text if is_text else _parse(text)


def _parse(text: str) -> Any:
    """A no-break space, as pasted from a web page, counts as a space around keys and values."""
    text = re.sub(r"(?m)(^|[:,-])\s+", lambda gap: gap[0].replace("\xa0", " "), text)
    yaml = YAML(typ="safe", pure=True)
    try:
        if (document := yaml.compose(text)) is None:
            return None
        if _size(document, {}) > MAX_VALUES:
            raise InputError(f"its aliases expand to more than the limit of {MAX_VALUES:,} values")
        _read_as_meant(document, "", text)
        return yaml.constructor.construct_document(document)
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cure = ". Indent with spaces, not tabs" if "'\\t'" in error.problem else ""
        if error.problem_mark and PLACEHOLDER.search(error.problem_mark.get_snippet() or ""):
            cure = cure or ". Put a pattern in quotes"
        raise InputError(f"{line}{error.problem}{cure}") from None
    except RecursionError:
        raise InputError("it is nested too deeply, or an alias contains itself") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(str(error)) from None


def _read_as_meant(node: Node, key: str, text: str) -> None:
    if isinstance(node, MappingNode):
        for name, member in node.value:
            _read_as_meant(member, f"{key}.{name.value}", text)
    elif isinstance(node, SequenceNode):
        for member in node.value:
            _read_as_meant(member, key, text)
        start, end = node.start_mark, node.end_mark
        if node.flow_style and (found := DECIMAL_COMMA.search(text, start.index, end.index)):
            raise InputError(
                f"line {start.line + 1}: {found[0]} is ambiguous. Write decimals with a point, "
                "and a space after each comma."
            )
    elif key.removeprefix(".set")[1:] in TEXT_KEYS and str(node.tag).endswith(NOT_TEXT):
        node.tag = "tag:yaml.org,2002:str"


def _size(node: Node, known: dict[int, int]) -> int:
    if id(node) not in known:
        children = node.value if isinstance(node, SequenceNode) else []
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        known[id(node)] = 1 + sum(_size(child, known) for child in children)
    return known[id(node)]
