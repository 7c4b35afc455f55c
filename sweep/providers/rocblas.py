"""This module provides rocBLAS's solutions for gemm_ex and its strided-batched form."""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sweep.core.dtypes import is_complex, is_fp8, limits, numpy_type
from sweep.core.errors import DeviceError, Unsupported
from sweep.core.operands import Operands, Span
from sweep.core.problem import Problem
from sweep.core.values import LARGEST_EXTENT
from sweep.providers.base import Launch, Solution
from sweep.providers.kinds import RocblasLibrary, has_signed_indexes
from sweep.providers.rocblas_library import (
    ALGO_SOLUTION_INDEX,
    ALGO_STANDARD,
    DATA_TYPES,
    MATH_DEFAULT,
    MATH_XF32,
    OPERATIONS,
    check,
    gemm_name,
    open_rocblas,
)
from sweep.runtimes.base import Runtime

# The types of A and B, of C and D, and of the arithmetic.
_TYPES = {
    *((dtype,) * 3 for dtype in ("f16", "f32", "f64", "f32_c", "f64_c")),
    *((narrow, output, "f32") for narrow in ("f16", "bf16") for output in (narrow, "f32")),
    ("f32", "f32", "xf32"),
    ("i8", "i32", "i32"),
}
_DEFAULT = Solution("default", 0)  # rocBLAS does not say which of the listed ones that is
_GEMV_INDEX, _HIGHEST_TENSILE_INDEX = -9, -11
# Listing looks at which addresses are set and which are equal, but does not read from them.
_A, _B, _C, _D, _WORKSPACE = range(256, 6 * 256, 256)


def _name(index: int) -> str:
    """Returns a name for an index, since rocBLAS gives none."""
    # A positive index is Tensile's or hipBLASLt's, depending on the release.
    if index == _GEMV_INDEX:
        return f"gemv#{index}"
    return f"{'tensile' if index <= _HIGHEST_TENSILE_INDEX else 'index'}#{index}"


def _missing(problem: Problem) -> Iterator[str]:
    a, b, c, d = problem.types
    if any(map(is_fp8, problem.types)):
        yield "fp8"
    elif a != b or c != d or (a, d, problem.compute_type) not in _TYPES:
        yield f"{a} x {b} + {c} -> {d} with compute type {problem.compute_type}"
    if problem.bias_type:
        yield "bias"
    if problem.activation != "none":
        yield "activations"
    if problem.scales:
        yield "scales"
    if problem.e_type:
        yield "second output"
    sizes = problem.m, problem.n, problem.k, problem.batch
    if max(*sizes, problem.lda, problem.ldb, problem.ldc, problem.ldd) > LARGEST_EXTENT:
        yield "list of solutions for sizes beyond 32 bits"
    yield from problem.features
    yield from problem.extras


class _Call:
    """A _Call holds a problem as the arguments that listing and launching share."""

    def __init__(self, problem: Problem) -> None:
        if missing := list(_missing(problem)):
            raise Unsupported(f"it has no {', and no '.join(missing)}")
        batched, self._reads_c = problem.batch > 1, problem.reads_c
        self.function = gemm_name(batched)
        self.math_mode = MATH_XF32 if problem.compute_type == "xf32" else MATH_DEFAULT
        compute = problem.compute_type.removeprefix("x")
        self._scalars = _scalars(problem, compute)
        self._alpha, self._beta = (self._scalars[at:].ctypes.data for at in (0, 1))
        operations = OPERATIONS[problem.trans_a], OPERATIONS[problem.trans_b]
        self._head = *operations, problem.m, problem.n, problem.k
        # Where C is not read, D takes its place, and rocBLAS then wants the layouts equal too.
        layouts = map(problem.layout, "abcd" if problem.reads_c else "abdd")
        self._layouts: list[tuple[int, ...]] = []
        for each in layouts:
            dtype = DATA_TYPES[each.dtype]
            self._layouts.append((dtype, each.ld, each.stride) if batched else (dtype, each.ld))
        self._tail = (problem.batch, DATA_TYPES[compute]) if batched else (DATA_TYPES[compute],)

    def arguments(self, a: int, b: int, c: int, d: int) -> tuple[int, ...]:
        of_a, of_b, of_c, of_d = self._layouts
        return (
            *self._head, self._alpha, a, *of_a, b, *of_b,
            self._beta, c if self._reads_c else d, *of_c, d, *of_d, *self._tail,
        )  # fmt: skip


def _scalars(problem: Problem, dtype: str) -> Any:
    """Returns alpha and beta in the compute type, which is how rocBLAS reads them."""
    values = problem.alpha, problem.beta
    if dtype == "i32" and any(each % 1 for each in values):
        raise Unsupported("with compute type i32, alpha and beta must be integers")
    if max(map(abs, values)) > float(limits(dtype).max):
        raise Unsupported(f"alpha and beta must fit the compute type, {dtype}")
    scalars = np.array(values, numpy_type(dtype))
    if is_complex(dtype):
        scalars.imag = problem.alpha_imag, problem.beta_imag
    return scalars


class Rocblas(RocblasLibrary):
    """Rocblas is the provider for AMD's rocBLAS.

    It does not set `keeps_code_loaded`, since "default" is another kernel for each size.
    """

    name = "rocblas"

    def __init__(self, runtime: Runtime, copy: ctypes.CDLL | None = None) -> None:
        super().__init__(runtime)
        self._library, self._handle = open_rocblas(copy), ctypes.c_void_p()
        check(self._library.rocblas_create_handle(ctypes.byref(self._handle)))
        check(self._library.rocblas_set_stream(self._handle, runtime.stream))
        self._workspace: Span | None = None
        self._math_mode = MATH_DEFAULT
        self._listed: dict[tuple[Problem, int], list[Solution]] = {}

    def build(self) -> str:
        text = ctypes.create_string_buffer(256)
        check(self._library.rocblas_get_version_string(text, len(text)))
        return text.value.decode()

    def _configure_handle(self, workspace: Span, math_mode: int) -> None:
        """Sets the workspace and the math mode on the handle, which the open problems share."""
        if workspace != self._workspace:
            # Given none, rocBLAS would allocate its own during a launch. It rounds a byte down.
            size_bytes = max(workspace.size_bytes, 1)
            check(self._library.rocblas_set_workspace(self._handle, workspace.address, size_bytes))
            self._workspace = workspace
        if math_mode != self._math_mode:
            # A mode that the GPU lacks is ignored, and success is reported.
            taken = ctypes.c_int32()
            check(self._library.rocblas_set_math_mode(self._handle, math_mode))
            check(self._library.rocblas_get_math_mode(self._handle, ctypes.byref(taken)))
            if taken.value != math_mode:
                raise Unsupported(f"it has no xf32 on {self.runtime.device.arch}")
            self._math_mode = math_mode

    def _indexes(self, call: _Call, workspace_bytes: int) -> set[int]:
        self._configure_handle(Span(_WORKSPACE, workspace_bytes), call.math_mode)
        get_solutions = getattr(self._library, f"{call.function}_get_solutions")
        arguments = self._handle, *call.arguments(_A, _B, _C, _D), ALGO_SOLUTION_INDEX, 0
        size = ctypes.c_int32()
        try:
            check(get_solutions(*arguments, None, ctypes.byref(size)))
            indexes = (ctypes.c_int32 * size.value)()
            check(get_solutions(*arguments, indexes, ctypes.byref(size)))
        except DeviceError as error:  # nothing was launched, so the device is not at fault
            raise Unsupported(f"it cannot list solutions: {error}") from error
        return set(indexes) - {0}  # which pads a list that turns out shorter

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        if (key := (problem, workspace_bytes)) not in self._listed:
            if not (indexes := sorted(self._indexes(_Call(problem), workspace_bytes), key=abs)):
                raise Unsupported(f"no solution fits on {self.runtime.device.arch}")
            self._listed[key] = [_DEFAULT, *(Solution(_name(each), each) for each in indexes)]
        return self._listed[key]

    def by_file_index(self, problem: Problem, workspace_bytes: int) -> dict[int, Solution]:
        """Returns Tensile's solutions, by the index that its library's files give them."""
        listed = {each.index or 0: each for each in self.solutions(problem, workspace_bytes)}
        is_signed = has_signed_indexes(self.build(), lists_negatives=min(listed) < 0)
        numbered = {
            (_HIGHEST_TENSILE_INDEX - i if is_signed else i - 1): s for i, s in listed.items()
        }
        return {index: each for index, each in numbered.items() if index >= 0}

    def default(self, problem: Problem, workspace_bytes: int) -> Solution:
        return self.solutions(problem, workspace_bytes)[0]

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        call = _Call(problem)
        gemm, handle = getattr(self._library, call.function), self._handle
        choice = ALGO_SOLUTION_INDEX if solution.index else ALGO_STANDARD, solution.index, 0

        def launch(operands: Operands) -> None:
            a, b, c, d, _, workspace = operands[:6]
            self._configure_handle(workspace, call.math_mode)
            arguments = call.arguments(a.address, b.address, c.address, d.address)
            check(gemm(handle, *arguments, *choice))

        return launch

    def release(self, problem: Problem) -> None:
        self._listed = {key: each for key, each in self._listed.items() if key[0] != problem}
