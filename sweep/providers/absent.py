"""This module holds the place of an optional library that does not start, to report why."""

from collections.abc import Sequence

from sweep.core.errors import Unsupported
from sweep.core.problem import Problem
from sweep.providers import kind_of
from sweep.providers.base import Launch, Provider, Solution
from sweep.runtimes.base import Runtime


class Absent(Provider):
    """An Absent provider replaces a library that did not start, and refuses with the reason."""

    is_installed = False

    def __init__(self, runtime: Runtime, reason: str) -> None:
        super().__init__(runtime)
        self.reason = reason

    @classmethod
    def in_place_of(cls, name: str) -> type["Absent"]:
        return type(cls.__name__, (cls, kind_of(name)), {"name": name})

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        raise Unsupported(self.reason)

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        raise Unsupported(self.reason)
