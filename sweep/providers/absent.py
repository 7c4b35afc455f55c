"""Holds the place of an optional library that does not start, to say why where it is missed."""

from collections.abc import Sequence
from typing import NoReturn

from sweep.core.errors import Unsupported
from sweep.core.problem import Problem
from sweep.providers import kind_of
from sweep.providers.base import Launch, Provider, Solution
from sweep.runtimes.base import Runtime


class Absent(Provider):
    """A library that did not start. It refuses every problem with the reason."""

    is_installed = False

    def __init__(self, runtime: Runtime, reason: str) -> None:
        super().__init__(runtime)
        self.reason = reason

    @classmethod
    def in_place_of(cls, name: str) -> type["Absent"]:
        return type(cls.__name__, (cls, kind_of(name)), {"name": name})

    def _refuse(self) -> NoReturn:
        raise Unsupported(self.reason)

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        self._refuse()

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        self._refuse()
