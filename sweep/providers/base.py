"""This module defines the interface that a library of GEMM solutions implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from sweep.compiler.code import CompileRequest
from sweep.core.errors import Unsupported
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.operands import Form, Operands
from sweep.core.problem import Problem
from sweep.providers.compile_hook import CompileHook, GridHook
from sweep.providers.names import Params, as_param, parse_name
from sweep.runtimes.base import Runtime
from sweep.tensile.build import Build

Launch = Callable[[Operands], None]


@dataclass(frozen=True)
class Solution:
    """A Solution is one way to run a problem.

    `name` must be unique within its provider and stable over time.
    """

    name: str
    index: int | None = None  # the number by which this library build knows it, if any
    handle: Any = None  # the provider's own, passed back untouched
    workspace_bytes: int = 0  # that it needs; of two equally fast solutions, the smaller wins
    # What tells it from the others, for a search to learn from. None leaves that to its name.
    params: Params | None = field(default=None, compare=False)
    # What `Provider.compile` returned. The solution that `prepare` gets has it.
    code: bytes | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.params:
            plain = {str(name): as_param(value) for name, value in self.params.items()}
            object.__setattr__(self, "params", plain)


class Compression(NamedTuple):
    """A Compression is how a library makes `Operands.compressed`, its own form of an input.

    The bytes that it makes may be copied anywhere.
    """

    operand: str  # the input that it stands for
    size_bytes: int
    form_bytes: int  # the part that one launch reads
    compress: Callable[[Operands], None]


class GroupedCall(ABC):
    """A GroupedCall is one grouped problem, described to a library that runs it in one call."""

    @abstractmethod
    def solutions(self, workspace_bytes: int) -> Sequence[Solution]: ...

    @abstractmethod
    def prepare(self, solution: Solution, copies: Sequence[Operands]) -> Launch:
        """Returns a launch that takes only these operands, whose addresses the device must hold."""

    @abstractmethod
    def close(self) -> None: ...


class Provider(ABC):
    """A Provider is a library of solutions. Any method may raise `Unsupported`.

    A solution is listed, compiled if the provider asks for that, prepared, and launched. Only
    launches are timed.
    """

    name: ClassVar[str]
    # Set when a solution's code, once launched, is loaded for every problem of the same types.
    # Otherwise each solution gets an untimed first launch on each problem.
    keeps_code_loaded: ClassVar[bool] = False
    # Set when launches can be captured into a graph: they neither allocate nor synchronise.
    capturable: ClassVar[bool] = False
    # Set when it makes use of 2:4 sparsity. It then gets the sparse problems, and no others.
    is_sparse: ClassVar[bool] = False
    # Set to get a grouped problem whole. Otherwise its solutions run in a loop over the members.
    runs_groups: ClassVar[bool] = False
    # Set to get MoE layers too. Their `parts` are the two GEMMs.
    runs_moe: ClassVar[bool] = False
    # Set to have its best solution reported against its own default, whichever provider wins.
    is_library: ClassVar[bool] = False
    # Set to have `compile` called before `prepare`.
    compiles_ahead: ClassVar[bool] = False
    # Set when the code depends on a problem's types and epilogue, but not on its sizes or scalars.
    shares_code_between_sizes: ClassVar[bool] = False

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def build(self) -> str:
        """Identifies the library build. A run is only resumed under the same one."""
        return ""

    @abstractmethod
    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        """Lists every solution that fits the problem and the workspace."""

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        """Returns what the library would choose untuned."""
        return None

    @classmethod
    def compile(cls, problem: Problem, solution: Solution, arch: str) -> bytes:
        """Returns a solution's code. It runs in another process, on any node, without a GPU.

        `solution` has its name and its params, but no handle.
        """
        raise NotImplementedError(f"{cls.__name__} sets compiles_ahead, and must define compile")

    @abstractmethod
    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        """Does all that should not be timed. The result queues one GEMM on `runtime.stream`."""

    def release(self, problem: Problem) -> None:  # noqa: B027 (optional hook)
        """Drops what was kept for a problem that is finished."""

    # The rest is for the built-in providers, and is not public.

    generates_kernels: ClassVar[bool] = False  # its solutions are those of the files' kernel spaces
    takes_rocblas_calls: ClassVar[bool] = False  # an application that calls rocBLAS gets this one
    runs_pruned: ClassVar[bool] = False  # it takes a sparse problem as the pruned dense product
    is_deployable: ClassVar[bool] = False  # an exported file can name its solutions
    is_servers: ClassVar[bool] = False  # a server's own kernel, whose files go by token count
    has_aiters_tables: ClassVar[bool] = False  # its files round a token count up to a row
    records_launches: ClassVar[bool] = False  # its solutions are the configs of a `jit.Program`
    compiles_at_launch: ClassVar[bool] = False  # so a solution's first launch is part of preparing
    is_installed: ClassVar[bool] = True
    namesakes_launch_alike = False  # solutions of one `lasting_name` are the very same launch
    joins_unasked = False  # it was started by default, since the run names no provider
    stock = ""  # the provider whose library it adds kernels to, and whose default is its baseline
    needs_new_process = False  # it has loaded so much that cannot be unloaded

    @property
    def compiles_kernels(self) -> bool:
        return self.generates_kernels or self.compiles_ahead or self.records_launches

    def solutions_in_spaces(
        self, problem: Problem, spaces: tuple[KernelSpace, ...], workspace_bytes: int
    ) -> Sequence[Solution]:
        """Lists the solutions for a problem whose files give these spaces of kernels."""
        return self.solutions(problem, workspace_bytes)

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution] | None:
        """Lists the named solutions that fit, and then the library's own first choices.

        It is for libraries whose full list is slow to make. None means that there is no such way.
        """
        return None

    @cached_property
    def compile_hook(self) -> CompileHook | None:
        """The hook is the public `compile`, in a form that travels between nodes."""
        if not self.compiles_ahead:
            return None
        scope = f"{self.name} {self.build()}"
        arch = self.runtime.device.arch
        return CompileHook.of(self.compile, scope, arch, self.shares_code_between_sizes)

    def compile_request(self, problem: Problem, solution: Solution) -> CompileRequest | None:
        """Returns what has to be compiled for a solution, if anything. Any node may do that."""
        if not self.compile_hook:
            return None
        portable = Solution(solution.name, solution.index, params=solution.params)
        return self.compile_hook.request(problem, portable, solution.name)

    def grid_hook(self, grid: Sequence[Solution]) -> GridHook | None:
        """Returns what makes the compile requests of a grid that is too large to list."""
        return self.compile_hook

    def take_builds(self, builds: Sequence[Build]) -> None:  # noqa: B027 (optional hook)
        """Receives the libraries that Tensile has built for a task's solutions."""

    def workspace_of(self, problem: Problem, solution: Solution) -> int:
        """Returns the workspace that a solution needs, once it has been prepared."""
        return solution.workspace_bytes

    def withheld(self, problem: Problem) -> str:
        """Returns a notice about solutions that it has for this problem and does not offer."""
        return ""

    def compression(self, problem: Problem, solutions: Sequence[Solution]) -> Compression | None:
        """Returns how these solutions want an input. It is called before `prepare`."""
        return None

    def forms(self, problem: Problem) -> Sequence[Form]:
        """Returns the inputs that it wants packed otherwise too, and finds in `Operands.forms`."""
        return ()

    def spare_output_bytes(self, problem: Problem) -> int:
        """Returns the bytes after D that it may write, since its callers pad D."""
        return 0

    def solution_named(self, problem: Problem, name: str) -> Solution | None:
        """Returns a solution that it does not list, if the name says all about it."""
        return None

    def compiling_s(self, problem: Problem) -> float:
        """Returns how long the library may itself compile while it lists a problem's solutions."""
        return 0.0

    def grouped_call(self, problem: Problem) -> "GroupedCall":
        """Returns the library's one call for a whole group, which races beside the loops."""
        raise Unsupported("it has no grouped call")

    def take_operands(self, copies: Iterable[Operands]) -> None:  # noqa: B027 (optional hook)
        """Receives every set of operands that launches will get. It is called before `prepare`."""

    @staticmethod
    def params_from_name(name: str) -> Params:
        """Returns the parameters of a solution that has none, or is known only by name."""
        return parse_name(name)

    @staticmethod
    def lasting_name(name: str) -> str:
        """Returns the part of a name that means the same in another build, which may be nothing."""
        return name
