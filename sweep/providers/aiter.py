"""This module provides aiter's CK, CK-Tile and assembly GEMMs, which it calls through PyTorch."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

from sweep.compiler.code import CompileFailed
from sweep.core.errors import SweepError, Unsupported
from sweep.core.operands import Form, Operands
from sweep.core.problem import Problem
from sweep.providers.aiter_operands import Arguments, Tensors, forms_of, padded_rows
from sweep.providers.base import Compression, Launch, Solution
from sweep.providers.kinds import AiterLibrary
from sweep.runtimes.base import Runtime
from sweep.servers.aiter_catalog import Catalog, Kernel, solution_name, splits_of
from sweep.servers.aiter_tables import (
    A4W4,
    A8W8,
    A8W8_SHUFFLED,
    ASSEMBLY,
    BLOCK_SCALE_SHUFFLED,
    WEIGHT_TYPES,
    Table,
    table_for,
)

_DEFAULT = Solution("default", params={})
_COMPILING_S = 3600  # aiter compiles a backend's kernels at its first call
_BUILD_FAILED = "[aiter] build ["
_REFUSAL = re.compile("not supported|unsupported|alignment check failed", re.I)
_ROWS_MULTIPLE, _DEPTH_MULTIPLE, _SCALED_DEPTH = 16, 64, 128

Call = Callable[[Arguments], object]


class _TorchWithOutput:
    """A _TorchWithOutput is `torch` as aiter's GEMM functions see it.

    They allocate their output, and are handed ours, so that the baseline is their own code.
    """

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.output: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._torch, name)

    def empty(self, *shape: Any, **options: Any) -> Any:
        output, self.output = self.output, None
        return self._torch.empty(*shape, **options) if output is None else output


@cache
def _aiters_torch() -> _TorchWithOutput:
    torch = _TorchWithOutput(import_module("torch"))
    for module in "gemm_op_a8w8", "gemm_op_a4w4":
        vars(import_module(f"aiter.ops.{module}"))["torch"] = torch
    return torch


class Aiter(AiterLibrary):
    """Aiter is the provider of the kernels that aiter's CSV tables choose among."""

    name = "aiter"

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._catalog = Catalog()
        torch, self._aiter = import_module("torch"), import_module("aiter")
        torch.cuda.set_stream(torch.cuda.ExternalStream(runtime.stream))  # only ours is timed
        self._tensors = Tensors(torch, self._aiter.dtypes)
        self._torch = _aiters_torch()
        self._build_failures: dict[str, str] = {}  # by launcher

    def build(self) -> str:
        return self._catalog.identity(self.runtime.device.arch)

    def _table(self, problem: Problem) -> Table:
        arch = self.runtime.device.arch
        if not (table := table_for(problem)):
            raise Unsupported(
                "its tables are for packed linear layers, TN with a bf16 output and no epilogue, "
                "in int8 or fp8 with vector scales, block-scaled fp8 or MXFP4"
            )
        if table is A4W4 and arch != "gfx950":
            raise Unsupported("its MXFP4 kernels need gfx950")
        if problem.a_type != "f4":
            own = str(self._aiter.dtypes.fp8)
            if problem.a_type != "i8" and WEIGHT_TYPES[problem.a_type] != own:
                raise Unsupported(f"its fp8 on {arch} is {own}")
        if table.is_shuffled and (problem.m % _ROWS_MULTIPLE or problem.k % _DEPTH_MULTIPLE):
            raise Unsupported(
                f"to shuffle the weights, m must be a multiple of {_ROWS_MULTIPLE}, "
                f"and k of {_DEPTH_MULTIPLE}"
            )
        if problem.blocks and table is not A4W4 and problem.k % _SCALED_DEPTH:
            raise Unsupported(f"k must be a multiple of {_SCALED_DEPTH}")
        return table

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        table, device = self._table(problem), self.runtime.device
        try:
            kernels = self._catalog.kernels(table, device.arch).values()
        except SweepError as error:
            raise Unsupported(str(error)) from error
        return [
            Solution(
                solution_name(kernel.name, split),
                handle=(kernel, split),
                params={"backend": kernel.backend, "tile": kernel.tile, "splitK": split},
            )
            for kernel in kernels
            for split in splits_of(table, kernel, problem, device.arch, device.compute_units)
        ]

    def default(self, problem: Problem, workspace_bytes: int) -> Solution:
        self._table(problem)
        return _DEFAULT

    def compiling_s(self, problem: Problem) -> float:
        return _COMPILING_S if table_for(problem) else 0

    def forms(self, problem: Problem) -> Sequence[Form]:
        return forms_of(problem, self._table(problem))

    def spare_output_bytes(self, problem: Problem) -> int:
        spare_rows = padded_rows(problem, self._table(problem)) - problem.n
        return spare_rows * problem.m * problem.layout("d").element_bytes

    def compression(self, problem: Problem, solutions: Sequence[Solution]) -> Compression | None:
        if self._table(problem) is A8W8 and problem.a_type == "i8":
            return self._tensors.bf16_scales(problem)
        return None

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        table = self._table(problem)
        if solution.handle:
            kernel, split = solution.handle
            name = table.lists[kernel.backend].launcher
            call = _kernel_call(getattr(self._aiter, name), table, kernel, split)
        else:
            is_int8_assembly = table is A8W8_SHUFFLED and problem.a_type == "i8"
            name = "gemm_a8w8_ASM" if is_int8_assembly else table.function
            call = partial(self._call_as_application, getattr(self._aiter, name))
        if name in self._build_failures:  # another try would take as long
            raise CompileFailed(self._build_failures[name])
        arguments = self._tensors.arguments_of(problem, table)

        def launch(operands: Operands) -> None:
            try:
                call(arguments(operands))
            except RuntimeError as error:
                if _BUILD_FAILED in str(error):
                    self._build_failures[name] = str(error)
                    raise CompileFailed(str(error)) from error
                if _REFUSAL.search(str(error)):
                    raise Unsupported(f"aiter refuses it: {error}") from error
                raise

        return launch

    def _call_as_application(self, function: Callable[..., object], given: Arguments) -> None:
        self._torch.output = given.out
        function(given.x, given.w, given.x_scale, given.w_scale, *given.zero_bias)

    def release(self, problem: Problem) -> None:
        self._tensors.forget(problem)


def _kernel_call(function: Callable[..., object], table: Table, kernel: Kernel, split: int) -> Call:
    """Returns the call that aiter's own tuner makes. Each assembly launcher has its own order."""
    if kernel.backend != ASSEMBLY:
        return lambda t: function(t.x, t.w, t.x_scale, t.w_scale, t.out, kernel.ids[0], split)
    if table is BLOCK_SCALE_SHUFFLED:
        return lambda t: function(
            t.x, t.w, t.out, t.x_scale, t.w_scale, splitK=split, kernelName=kernel.name
        )
    option = {"log2_k_split" if table is A4W4 else "splitK": split}
    return lambda t: function(
        t.x, t.w, t.x_scale, t.w_scale, t.out, kernel.name, *t.zero_bias, **option
    )
