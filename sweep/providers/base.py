"""The interface that a library of GEMM solutions implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from sweep.runtimes.base import Operands, Runtime
from sweep.workload.problem import Problem

Launch = Callable[[Operands], None]


@dataclass(frozen=True)
class Solution:
    """One way to run a problem. `name` must be unique within its provider and stable over time."""

    name: str
    index: int | None = None  # the number by which this library build knows it, if any
    handle: Any = None  # the provider's own, passed back untouched
    workspace_bytes: int = 0  # that it needs; of two equally fast solutions, the smaller wins


class Provider(ABC):
    """Lists, prepares and launches solutions. Any method may raise `Unsupported`."""

    name: ClassVar[str]
    # Set when a solution's code, once launched, is loaded for every problem of the same types.
    # Otherwise each solution gets an untimed first launch on each problem.
    keeps_code_loaded: ClassVar[bool] = False
    # Set when launches can be captured into a graph: they neither allocate nor synchronise.
    capturable: ClassVar[bool] = False
    # Set when it makes use of 2:4 sparsity. It then gets the sparse problems, and no others.
    is_sparse: ClassVar[bool] = False
    # Set by the loader where it was not asked for by name, and joins only those that need it.
    on_standby = False

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def build(self) -> str:
        """Identifies the library build. A run is only resumed under the same one."""
        return ""

    @abstractmethod
    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        """Every solution that fits the problem and the workspace."""

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        """What the library would choose untuned."""
        return None

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution] | None:
        """The named solutions that fit, then the library's own first choices. Not public.

        It is for libraries whose full list is slow to make. None means that there is no such way.
        """
        return None

    @abstractmethod
    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        """Do all that should not be timed. The result queues one GEMM on `runtime.stream`."""

    def release(self, problem: Problem) -> None:  # noqa: B027 (optional hook)
        """Drop what was kept for a problem that is finished."""
