"""This module fills operands and checks outputs in host memory."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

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
from sweep.core.dtypes import is_complex, is_integer, is_sub_byte, limits, numpy_type
from sweep.core.fields import BLOCKS
from sweep.core.layout import reference_layout
from sweep.core.operands import Matrix, Operands, Span, host_bytes
from sweep.core.packing import pack
from sweep.core.problem import Problem

# GELU in the tanh form, which both vendors use, written as a sigmoid.
_GELU_FACTOR, _GELU_CUBIC = math.sqrt(8 / math.pi), 0.044715


def _exact(address: int, output: Matrix) -> NDArray[Any]:
    return Matrix(address, reference_layout(output.layout)).array()


def _wide(matrix: Matrix, trans: str = "N") -> NDArray[Any]:
    values = matrix.array().astype(numpy_type(reference_layout(matrix.layout).dtype))
    return values if trans == "N" else values.mT if trans == "T" else values.mT.conj()


def _scale(column: Matrix | None) -> NDArray[Any]:
    return _wide(column) if column else np.ones((1, 1, 1))


def _scaled(values: NDArray[Any], scales: Matrix | None, mode: str, is_b: bool) -> NDArray[Any]:
    """Returns op(A) or op(B) with its scales applied, whatever their kind."""
    if not scales:
        return values
    if mode not in BLOCKS:
        values *= _wide(scales).mT if is_b else _wide(scales)
        return values
    width, depth, _ = BLOCKS[mode]
    rows_each, cols_each = (depth, width) if is_b else (width, depth)
    rows, cols = np.arange(values.shape[1])[:, None], np.arange(values.shape[2])
    values *= _wide(scales)[:, rows // rows_each, cols // cols_each]
    return values


def _span_of(matrix: Matrix, dtype: Any) -> NDArray[Any]:
    return np.asarray(host_bytes(matrix.address, matrix.layout.span_bytes).view(dtype))


def _one_of(batch: Matrix, position: int) -> Matrix:
    layout = batch.layout
    address = batch.address + position * layout.stride * layout.element_bytes
    return batch._replace(address=address, layout=layout._replace(batch=1))


def _multiply_by_experts(
    problem: Problem, operands: Operands, b: NDArray[Any], gather: Gather, exact: NDArray[Any]
) -> None:
    """Widens one expert's weights at a time, since all of them in float64 may not fit."""
    by_expert = np.split(_span_of(gather.columns, np.int32), _span_of(gather.starts, np.int32)[1:])
    for expert, columns in enumerate(by_expert):
        if len(columns):
            a = _wide(_one_of(operands.a, expert), problem.trans_a)
            scales = operands.scale_a and _one_of(operands.scale_a, expert)
            a = _scaled(a, scales, problem.scale_a, False)
            weights = _span_of(gather.weights, np.float32)[columns] if gather.weights else 1
            exact[:, :, columns] = weights * (a @ b[:, :, columns // gather.per_column])


def _parts(values: NDArray[Any]) -> NDArray[Any]:
    """Returns a view with a last axis for the real and, if any, the imaginary part."""
    return values[..., None].view(values.real.dtype)


def _bits(values: NDArray[Any]) -> NDArray[Any]:
    parts = _parts(values)
    return parts.view(f"u{parts.itemsize}")


def _repeated(byte: int, bits: NDArray[Any]) -> int:
    return int.from_bytes(bytes([byte]) * bits.itemsize, "little")


def _poison_bits(output: Matrix, reference: int) -> Any:
    dtype = output.layout.dtype
    if not is_integer(dtype):
        return _repeated(poison_byte(dtype), _bits(output.array()))
    ends = np.where(_exact(reference, output) < 0, limits(dtype).max, limits(dtype).min)
    return _bits(ends.astype(numpy_type(dtype)))


def _sigmoid(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def _gelu_slope(x: NDArray[Any]) -> Any:
    gate = _sigmoid(_GELU_FACTOR * (x + _GELU_CUBIC * x**3))
    return gate + x * gate * (1 - gate) * _GELU_FACTOR * (1 + 3 * _GELU_CUBIC * x**2)


def _activated(x: NDArray[Any], problem: Problem, e: Matrix | None) -> Any:
    match problem.activation:
        case "dgelu" if e:
            return x * _gelu_slope(_wide(e))
        case "drelu" if e:
            return x * (_wide(e) > 0)
        case "relu":
            return np.maximum(x, 0)
        case "gelu":
            return x * _sigmoid(_GELU_FACTOR * (x + _GELU_CUBIC * x**3))
        case "swish":
            return x * _sigmoid(x)
        case "sigmoid":
            return _sigmoid(x)
        case "clamp":
            return np.maximum(np.minimum(x, problem.clamp_bounds[1]), problem.clamp_low)
    return x


class CpuArithmetic(Arithmetic):
    """CpuArithmetic fills and checks matrices with numpy."""

    def fill(self, matrix: Matrix, amplitude: float, seed: int) -> None:
        dtype = matrix.layout.dtype
        parts = _parts(_span_of(matrix, numpy_type(dtype)))
        values = np.random.default_rng(seed).uniform(-amplitude, amplitude, parts.shape)
        if is_integer(dtype):
            values = np.rint(values)
        elif not is_sub_byte(dtype):
            values[np.abs(values) < float(limits(dtype).smallest_normal)] = 0
        parts[:] = values

    def fill_scales(self, scales: Matrix, low: float, high: float, seed: int) -> None:
        uniform, count = np.random.default_rng(seed).uniform, scales.layout.span
        if scales.layout.dtype == "e8m0":
            _span_of(scales, np.uint8)[:] = np.rint(uniform(*exponent_bounds(low, high), count))
        else:
            _span_of(scales, np.float32)[:] = uniform(low, high, count)

    def prune(self, matrix: Matrix, k_is_row: bool) -> None:
        for values in matrix.array() if k_is_row else matrix.array().mT:
            sizes = np.pad(np.abs(values.astype(np.float64)), ((0, -len(values) % 4), (0, 0)))
            order = np.argsort(-sizes.reshape(-1, 4, sizes.shape[1]), axis=1, kind="stable")
            values[order.argsort(axis=1).reshape(sizes.shape)[: len(values)] >= 2] = 0

    def pack(self, plain: Matrix, packed: Matrix) -> None:
        assert packed.packing
        if packed.size_bytes:
            data = pack(plain.array(), packed.packing, plain.layout)
            host_bytes(packed.address, packed.size_bytes)[:] = data

    def write(self, matrix: Matrix, values: NDArray[Any]) -> None:
        _span_of(matrix, numpy_type(matrix.layout.dtype))[:] = values.ravel()

    def reference(
        self, problem: Problem, operands: Operands, address: int, gather: Gather | None = None
    ) -> None:
        def scalar(real: float, imag: float) -> complex:
            return complex(real, imag) if is_complex(problem.d_type) else real

        b = _scaled(_wide(operands.b, problem.trans_b), operands.scale_b, problem.scale_b, True)
        if gather:
            _multiply_by_experts(problem, operands, b, gather, _exact(address, operands.d))
            return
        a = _scaled(_wide(operands.a, problem.trans_a), operands.scale_a, problem.scale_a, False)
        exact = a @ b
        exact *= _scale(operands.alpha_vector) * scalar(problem.alpha, problem.alpha_imag)
        if problem.reads_c:
            beta = scalar(problem.beta, problem.beta_imag) * _scale(operands.scale_c)
            exact += beta * _wide(operands.c)
        if operands.bias:
            exact += _wide(operands.bias)
        exact = _activated(exact, problem, operands.e)
        _exact(address, operands.d)[...] = exact * _scale(operands.scale_d)

    def sum_rows(self, matrix: Matrix, transposed: bool, address: int) -> None:
        sums = _wide(matrix, "T" if transposed else "N").sum(axis=2)
        host_bytes(address, sums.nbytes).view(np.float64)[:] = sums.reshape(-1)

    def largest(self, exact: Matrix, address: int) -> None:
        host_bytes(address, 8).view(np.float64)[0] = np.abs(exact.array()).max()

    def poison(self, output: Matrix, reference: int) -> None:
        _bits(output.array())[...] = _poison_bits(output, reference)

    def compare(
        self, output: Matrix, reference: int, tolerance: Tolerance, guarded: Sequence[Span]
    ) -> Mismatches:
        dtype, bits = output.layout.dtype, _bits(output.array())
        exact, slack = _parts(_exact(reference, output)), 0.0
        if is_integer(dtype):
            exact = np.clip(exact, limits(dtype).min, limits(dtype).max)
            exact, slack = (exact, 0.5) if any(tolerance) else (np.rint(exact), 0.0)
        with np.errstate(invalid="ignore", over="ignore"):
            found = _parts(_wide(output))
            error = np.abs(found - exact).max(-1) - slack
            allowed = tolerance.absolute + tolerance.relative * np.abs(exact).max(-1)
            share = error / allowed if any(tolerance) else error
        unwritten = (bits == _poison_bits(output, reference)).any(-1)
        judged = np.isfinite(found).all(-1) & ~unwritten
        inaccurate = judged & (error > allowed)
        bits[...] = _repeated(GUARD_BYTE, bits)
        return Mismatches(
            unwritten=int(np.count_nonzero(unwritten)),
            not_finite=int(np.count_nonzero(~judged & ~unwritten)),
            inaccurate=int(np.count_nonzero(inaccurate)),
            first_bad=int(np.argmax((inaccurate | ~judged).mT)),
            worst_error=float(np.max(share, where=judged, initial=0)),
            stray_bytes=sum(int(np.count_nonzero(host_bytes(*s) != GUARD_BYTE)) for s in guarded),
        )

    def checksum(self, span: Span) -> int:
        return zlib.crc32(host_bytes(*span).data)
