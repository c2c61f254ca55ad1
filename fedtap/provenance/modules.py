"""What a module's text says, apart from its comments, docstrings and layout."""

import ast
import json
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from itertools import accumulate


def digest(*parts: object, length: int = 12) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:length]


def meaning(source: bytes) -> str:
    """A hash of the syntax, the same in every Python. It is empty if the module does nothing."""
    return _parse(source)[0]


@cache
def imports(name: str, source: bytes, is_package: bool) -> frozenset[str]:
    """Each name that running this module may load. `package.*` is any module of that package."""
    package, names = name if is_package else name.rpartition(".")[0], [name]
    for other in _parse(source)[1]:
        if len(other) - len(other.lstrip(".")) <= len(package and package.split(".")):
            names.append(resolve_name(other, package))
        elif other == ".*":
            names.append("*")
    return frozenset(step for each in names for step in accumulate(each.split("."), "{}.{}".format))


@cache
def _parse(source: bytes) -> tuple[str, list[str]]:
    try:
        nodes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):  # which is an error only if the module comes to be imported
        return digest(source.hex()), []
    shape, names = [], list[str]()
    for node in nodes:  # breadth first
        shape.append(type(node).__name__)
        names += _imported(node)
        for field, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [] if value is None else [value]
            for item in items:
                if not isinstance(item, ast.AST):
                    shape.append(f"{field}={item!a}")
                elif not _is_inert(item, node):
                    shape.append(field)
                    nodes.append(item)
    return digest(shape) if len(nodes) > 1 else "", names


def _is_inert(node: ast.AST, parent: ast.AST) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING"), _, []):
            return True
        case ast.Constant(""):  # some Pythons pad an f-string with these
            return isinstance(parent, ast.JoinedStr)
    return False


def _imported(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module, aliases, level):
            start = "." * (level or 0) + (f"{module}." if module else "")
            yield from (start + alias.name for alias in aliases)
        case ast.Call(
            ast.Name("import_module" | "__import__") | ast.Attribute(_, "import_module"), [name, *_]
        ):
            match name:
                case ast.Constant(str(whole)):
                    yield whole
                case ast.JoinedStr([ast.Constant(str(head)), *_]) | ast.BinOp(
                    ast.Constant(str(head))
                ):
                    yield head.rpartition(".")[0] + ".*"
                case _:
                    yield ".*"
