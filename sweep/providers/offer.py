"""This module lists a program's configs as solutions, and makes their compile requests."""

import pickle
from dataclasses import dataclass
from functools import cached_property, partial

from sweep.compiler.code import CompileRequest
from sweep.compiler.toolchains import PYTHON_CALL
from sweep.core.errors import Unsupported
from sweep.core.ids import digest
from sweep.core.problem import Problem
from sweep.jit import compiling
from sweep.jit.mistakes import explain
from sweep.jit.program import Config, Program
from sweep.jit.recording import Recording, record
from sweep.kernels.targets import Target
from sweep.providers.base import Solution
from sweep.providers.grid import Grid
from sweep.providers.names import config_from_name, config_name


@dataclass
class Offer:
    """An Offer holds a program's solutions for one problem. A handle is a config."""

    program: Program
    problem: Problem
    target: Target

    def __post_init__(self) -> None:
        self._space = self.program.space(self.problem, self.target)
        self.grid = Grid(*self._space)

    def solution(self, config: Config) -> Solution:
        if self.grid.has(name := config_name(config, self._space.values)):
            return self.grid.solution(name)
        return Solution(name, handle=dict(config), params=config)

    def named(self, name: str) -> Solution:
        if self.grid.has(name):
            return self.grid.solution(name)
        return self.solution(config_from_name(name))

    @cached_property
    def default(self) -> Solution | None:
        config = self.program.default(self.problem, self.target)
        return self.solution(config) if config is not None else None

    def record(self, config: Config) -> Recording:
        try:
            return record(self.program, self.problem, config, self.target)
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported(explain(error)) from error

    @cached_property
    def requests(self) -> "Requests":
        try:
            sharing = compiling.sharing_key(self.record(next(iter(self.grid)).handle), self.problem)
        except (Unsupported, StopIteration):
            sharing = self.problem.id
        return Requests(self.program, self.program.identity(), self.target, sharing)


@dataclass(frozen=True)
class Requests:
    """Requests makes the compile requests of one program, for problems that share binaries."""

    program: Program
    identity: str
    target: Target
    sharing: str

    def request(self, problem: Problem, solution: object, name: str) -> CompileRequest:
        variant = digest([type(self.program).__name__, self.identity, self.sharing, name])
        write = partial(pickle.dumps, partial(self._build, problem, name))
        return CompileRequest(self.target.arch, PYTHON_CALL, variant, write)

    def _build(self, problem: Problem, name: str) -> tuple[bytes, str]:
        """Runs in a compiler's process. Returns the binaries, or else nothing and the reason."""
        try:
            if (here := self.program.identity()) != self.identity:
                return b"", f"a node has {here}, and the worker {self.identity}; install the same"
            offer = Offer(self.program, problem, self.target)
            return compiling.build(offer.record(offer.named(name).handle)), ""
        except Exception as error:
            return b"", explain(error)
