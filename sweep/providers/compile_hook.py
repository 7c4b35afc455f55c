"""This module turns a provider's `compile` into requests that any compile actor can serve."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import cloudpickle

from sweep.compiler.code import CompileRequest
from sweep.compiler.toolchains import PYTHON_CALL
from sweep.core.errors import Unsupported, describe
from sweep.core.ids import digest
from sweep.core.problem import Problem


class GridHook(Protocol):
    """A GridHook lets the driver request the code of any solution in a grid."""

    def request(self, problem: Problem, solution: object, name: str) -> CompileRequest: ...


class CompileHook(NamedTuple):
    """A CompileHook holds a provider's `compile`, pickled since the driver may not import it."""

    function: bytes
    scope: str  # the provider and its build, outside which no code is shared
    arch: str
    shares_code_between_sizes: bool

    @classmethod
    def of(
        cls, function: Callable[..., bytes], scope: str, arch: str, shares_code: bool
    ) -> "CompileHook":
        return cls(cloudpickle.dumps(function), scope, arch, shares_code)

    def request(self, problem: Problem, solution: object, name: str) -> CompileRequest:
        depends_on = problem.kind if self.shares_code_between_sizes else problem.id
        variant = digest([self.scope, depends_on, name])
        call = partial(_call, self.function, problem, solution, self.arch)
        return CompileRequest(self.arch, PYTHON_CALL, variant, partial(pickle.dumps, call))


def _call(function: bytes, problem: Problem, solution: object, arch: str) -> tuple[bytes, str]:
    """Runs in a compiler's process. Returns the code, or else nothing and the reason."""
    try:
        code = pickle.loads(function)(problem, solution, arch)
    except Exception as error:
        return b"", str(error) if isinstance(error, Unsupported) else describe(error)
    if not (isinstance(code, bytes | bytearray) and code):
        return b"", f"compile returned {code!r:.60}; return the code as bytes"
    return bytes(code), ""
