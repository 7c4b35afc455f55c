"""This module fills operands and checks outputs on a GPU."""

from collections.abc import Sequence
from ctypes import Structure, c_double, c_int, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sweep.core.arithmetic import (
    GUARD_BYTE,
    Arithmetic,
    Gather,
    Mismatches,
    Tolerance,
    exponent_bounds,
    poison_byte,
)
from sweep.core.dtypes import DTYPES, is_complex, is_integer, limits, numpy_type, size_of
from sweep.core.fields import ACTIVATIONS, BLOCKS, DERIVATIVES
from sweep.core.operands import Matrix, Operands, Span
from sweep.core.packing import ORDERS
from sweep.core.problem import Problem

if TYPE_CHECKING:
    from sweep.runtimes.gpu import GpuRuntime

_THREADS = 256
_REFERENCE_TILE = 64
_NAN_RULES = ("top_exponent", "all_ones", "negative_zero", "none")  # as the kernels number them
_SCALES = ("scale_a", "scale_b", "scale_c", "scale_d", "alpha_vector")
_ACTIVATIONS = (*ACTIVATIONS, *DERIVATIVES)
_NUMBERS = ("alpha", "alpha_imag", "beta", "beta_imag")


class _Format(Structure):
    _fields_ = tuple(
        (name, c_int)
        for name in ("parts", "bytes", "exponent_bits", "mantissa_bits", "bias", "nan_rule")
    )


class _View(Structure):
    _fields_ = (
        ("data", c_void_p),
        *((name, c_int64) for name in ("rows", "cols", "batch")),
        *((name, c_int64) for name in ("row_step", "col_step", "batch_step")),
        ("format", _Format),
    )


class _Scale(Structure):
    _fields_ = (("values", c_void_p), ("step", c_int64))


class _Multiplicand(Structure):
    _fields_ = (
        *((name, _View) for name in ("values", "scales")),
        *((name, c_int64) for name in ("width", "depth", "is_conjugated", "rows", "per_column")),
        *((name, c_void_p) for name in ("columns", "starts", "weights")),
    )


class _Packing(Structure):
    _fields_ = tuple((name, c_int64) for name in ("order", "bits", "ld", "stride"))


class _Epilogue(Structure):
    _fields_ = (
        *((name, _View) for name in ("c", "bias", "e")),
        *((name, _Scale) for name in _SCALES),
        *((name, c_double) for name in _NUMBERS),
        ("clamp_low", c_double),
        ("clamp_high", c_double),
        ("activation", c_int64),
    )


@cache
def _format(dtype: str) -> _Format:
    info, nan_rule = limits(dtype), _NAN_RULES.index(DTYPES[dtype].nan)
    if is_integer(dtype):
        return _Format(1, info.bits // 8, nan_rule=nan_rule)
    parts = 2 if is_complex(dtype) else 1
    part_bytes = size_of(dtype) // parts
    bias = bool(info.nmant) - info.minexp  # the lowest exponent is that of subnormals, if any
    return _Format(parts, part_bytes, info.nexp, info.nmant, bias, nan_rule)


def _epilogue(problem: Problem, operands: Operands) -> _Epilogue:
    in_blocks = [f"scale_{name}" for name in problem.blocks]
    columns = (None if name in in_blocks else getattr(operands, name) for name in _SCALES)
    return _Epilogue(
        _view(operands.c) if problem.reads_c else _View(),
        _view(operands.bias) if operands.bias else _View(),
        _view(operands.e) if operands.e and problem.activation in DERIVATIVES else _View(),
        *(_Scale(each.address, each.layout.rows > 1) if each else _Scale() for each in columns),
        *(getattr(problem, name) for name in _NUMBERS),
        *problem.clamp_bounds,
        _ACTIVATIONS.index(problem.activation),
    )


def _multiplicand(problem: Problem, operands: Operands, name: str) -> _Multiplicand:
    """Returns op(A), or the transpose of op(B), so that K runs along the rows."""
    found = _Multiplicand(_view(getattr(operands, name), problem.operation.k_is_row(name)))
    found.rows = found.values.rows
    found.is_conjugated = getattr(problem, f"trans_{name}") == "C"
    if mode := problem.blocks.get(name):
        found.scales = _view(getattr(operands, f"scale_{name}"), transposed=name == "b")
        found.width, found.depth, _ = BLOCKS[mode]
    return found


def _gather(
    a: _Multiplicand, b: _Multiplicand, epilogue: _Epilogue, scales: Matrix | None, gather: Gather
) -> None:
    """Turns a batch of products into those of an MoE layer's experts, which share B and D."""
    b.rows, b.per_column = gather.most_columns, gather.per_column
    b.columns, b.starts = gather.columns.address, gather.starts.address
    b.weights = gather.weights and gather.weights.address
    b.values.batch_step = b.scales.batch_step = 0
    if scales and not a.depth:  # each expert's scalar is taken as the scale of one large block
        a.scales, a.width, a.depth = _view(scales), a.values.rows, a.values.cols
        epilogue.scale_a = _Scale()


def _view(matrix: Matrix, transposed: bool = False) -> _View:
    dtype, rows, cols, ld, stride, batch = matrix.layout
    if transposed:
        return _View(matrix.address, cols, rows, batch, ld, 1, stride, _format(dtype))
    return _View(matrix.address, rows, cols, batch, 1, ld, stride, _format(dtype))


def _elements(matrix: Matrix) -> int:
    return matrix.layout.rows * matrix.layout.cols * matrix.layout.batch


class GpuArithmetic(Arithmetic):
    """GpuArithmetic is the host side of the kernels in kernels/ that fill and check."""

    def __init__(self, runtime: "GpuRuntime") -> None:
        self._runtime = runtime
        self._results = Span(runtime.allocate(8 * _THREADS), 8 * _THREADS)

    def _run(self, kernel: str, threads: int, *arguments: Any) -> None:
        """Launches a kernel. Each loops over its work, so the grid need only fill the device."""
        blocks = min(-(-threads // _THREADS), 8 * self._runtime.device.compute_units)
        if blocks:
            self._runtime.run_kernel(kernel, blocks, _THREADS, c_int64(blocks), *arguments)

    def _fill(self, matrix: Matrix, centre: float, amplitude: float, seed: int) -> None:
        view = _view(matrix)
        count = matrix.layout.span * view.format.parts
        distribution = c_double(centre), c_double(amplitude)
        self._run("fill", count, view, c_int64(count), *distribution, c_uint64(seed))

    def fill(self, matrix: Matrix, amplitude: float, seed: int) -> None:
        self._fill(matrix, 0, amplitude, seed)

    def fill_scales(self, scales: Matrix, low: float, high: float, seed: int) -> None:
        if scales.layout.dtype == "e8m0":  # its codes are written as integers
            scales = scales._replace(layout=scales.layout._replace(dtype="i8"))
            low, high = exponent_bounds(low, high)
        self._fill(scales, (low + high) / 2, (high - low) / 2, seed)

    def prune(self, matrix: Matrix, k_is_row: bool) -> None:
        self._run("prune", -(-_elements(matrix) // 4), _view(matrix, transposed=k_is_row))

    def pack(self, plain: Matrix, packed: Matrix) -> None:
        assert packed.packing
        order, bits, ld, stride, _, k_is_row = packed.packing
        self._runtime.set_bytes(Span(packed.address, packed.size_bytes), 0)
        source = _view(plain, transposed=not k_is_row)
        form = _Packing(ORDERS.index(order), bits, ld, stride)
        self._run("pack", _elements(plain), source, form, c_void_p(packed.address))

    def write(self, matrix: Matrix, values: NDArray[Any]) -> None:
        data = values.astype(numpy_type(matrix.layout.dtype)).tobytes()
        self._runtime.write(matrix.address, data)

    def reference(
        self, problem: Problem, operands: Operands, address: int, gather: Gather | None = None
    ) -> None:
        a, b = (_multiplicand(problem, operands, name) for name in "ab")
        epilogue = _epilogue(problem, operands)
        if gather:
            _gather(a, b, epilogue, operands.scale_a, gather)
        tiles = -(-a.rows // _REFERENCE_TILE) * -(-b.rows // _REFERENCE_TILE) * a.values.batch
        kernel = "complex_reference" if is_complex(problem.d_type) else "reference"
        self._run(kernel, tiles * _THREADS, a, b, epilogue, c_void_p(address))

    def sum_rows(self, matrix: Matrix, transposed: bool, address: int) -> None:
        view = _view(matrix, transposed)
        self._run("sum_rows", view.rows * view.batch, view, c_void_p(address))

    def largest(self, exact: Matrix, address: int) -> None:
        count = _elements(exact)
        self._runtime.set_bytes(Span(address, 8), 0)
        self._run("largest", count, c_void_p(exact.address), c_int64(count), c_void_p(address))

    def poison(self, output: Matrix, reference: int) -> None:
        byte = c_uint32(poison_byte(output.layout.dtype))
        self._run("poison", _elements(output), _view(output), c_void_p(reference), byte)

    def compare(
        self, output: Matrix, reference: int, tolerance: Tolerance, guarded: Sequence[Span]
    ) -> Mismatches:
        results, guard = c_void_p(self._results.address), c_uint32(GUARD_BYTE)
        self._runtime.set_bytes(self._results, 0)
        self._run(
            "compare",
            _elements(output),
            _view(output),
            c_void_p(reference),
            c_double(tolerance.absolute),
            c_double(tolerance.relative),
            c_uint32(poison_byte(output.layout.dtype)),
            guard,
            results,
        )
        for address, size_bytes in guarded:
            words = size_bytes // 8
            self._run("count_strays", words, c_void_p(address), c_int64(words), guard, results)
        found = self._runtime.read(self._results).view(np.uint64)
        return Mismatches(
            unwritten=int(found[0]),
            not_finite=int(found[1]),
            inaccurate=int(found[2]),
            first_bad=int(~found[3]),
            worst_error=float(found.view(np.float64)[4]),
            stray_bytes=int(found[5]),
        )

    def checksum(self, span: Span) -> int:
        words, results = span.size_bytes // 8, c_void_p(self._results.address)
        self._runtime.set_bytes(self._results, 0)
        self._run("checksum", words, c_void_p(span.address), c_int64(words), results)
        return int(self._runtime.read(self._results).view(np.uint64).sum())
