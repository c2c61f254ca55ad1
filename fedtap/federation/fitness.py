"""Refuses a method that cannot do what the scenario asks of it."""

from collections.abc import Iterator
from inspect import isfunction, unwrap
from types import CodeType
from typing import Any

from fedtap.errors import InputError
from fedtap.methods.base import Method
from fedtap.problems.base import Problem


def check_server_optimiser(method: Method) -> None:
    """Follows the names in the server's hooks through the method's classes and their modules."""
    server, cls = method.federation.server, type(method)
    if server.acts and not (method.shares or server.acts_privately(())):
        raise InputError(f"server.private=false: {cls.__name__} has nothing else to whiten")
    functions: list[Any] = [cls.aggregate, cls.open_round]
    for function in filter(isfunction, map(unwrap, functions)):
        for name in _names(function.__code__):
            found = function.__globals__.get(name), *(vars(base).get(name) for base in cls.__mro__)
            functions += [each for each in found if isfunction(each) and each not in functions]
    if server.acts and method.shares and Method.optimise not in functions:
        raise InputError(
            f"server.optimizer={server.optimizer}: {cls.__name__} does not use it. In its "
            "`aggregate`, pass each merged update through self.optimise(part, update)."
        )


def check_several_tasks(problem: Problem, method: Method) -> None:
    """A client's tasks have only the plain network's encoder in common, and one training loop."""
    cls = type(method)
    fits = cls.build is Method.build and set(method.shares) <= {"encoder", "decoder"}
    if problem.schedule.has_several_tasks and not (
        fits and (cls.train is Method.train or "decoder" not in method.shares)
    ):
        twice = next(member for member in problem.members if member.client != member.id)
        raise InputError(
            f"method.name={problem.scenario.method.name}: it cannot train a client with several "
            f"tasks, as {twice.name} is. List that name under one task alone, in tasks.NAME.names."
        )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
