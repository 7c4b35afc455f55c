"""This module fills operands and checks outputs in host memory."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.core.dtypes import is_complex, is_integer, limits, numpy_type
from sweep.core.problem import Problem
from sweep.runtimes.base import (
    GUARD_BYTE,
    Arithmetic,
    Matrix,
    Mismatches,
    Operands,
    Span,
    Tolerance,
    host_bytes,
    poison_byte,
    reference_layout,
    strips,
)


def _exact(address: int, output: Matrix) -> NDArray[Any]:
    return Matrix(address, reference_layout(output.layout)).array()


def _wide(matrix: Matrix, trans: str = "N") -> NDArray[Any]:
    values = matrix.array().astype(numpy_type(reference_layout(matrix.layout).dtype))
    return values if trans == "N" else values.mT if trans == "T" else values.mT.conj()


def _scale(column: Matrix | None) -> NDArray[Any]:
    return _wide(column) if column else np.ones((1, 1, 1))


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


def _activated(x: NDArray[Any], problem: Problem) -> Any:
    match problem.activation:
        case "relu":
            return np.maximum(x, 0)
        case "gelu":
            return x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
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
        parts = _parts(host_bytes(matrix.address, matrix.layout.span_bytes).view(numpy_type(dtype)))
        values = np.random.default_rng(seed).uniform(-amplitude, amplitude, parts.shape)
        if is_integer(dtype):
            values = np.rint(values)
        else:
            values[np.abs(values) < float(limits(dtype).smallest_normal)] = 0
        parts[:] = values

    def fill_scales(self, column: Matrix, low: float, high: float, seed: int) -> None:
        column.array()[0, :, 0] = np.random.default_rng(seed).uniform(low, high, column.layout.rows)

    def prune(self, problem: Problem, matrix: Matrix) -> None:
        matrix, k_is_row = strips(problem, matrix)
        for values in matrix.array() if k_is_row else matrix.array().mT:
            sizes = np.pad(np.abs(values.astype(np.float64)), ((0, -problem.k % 4), (0, 0)))
            order = np.argsort(-sizes.reshape(-1, 4, sizes.shape[1]), axis=1, kind="stable")
            values[order.argsort(axis=1).reshape(sizes.shape)[: problem.k] >= 2] = 0

    def reference(self, problem: Problem, operands: Operands, address: int) -> None:
        def scalar(real: float, imag: float) -> complex:
            return complex(real, imag) if is_complex(problem.d_type) else real

        exact = _wide(operands.a, problem.trans_a) @ _wide(operands.b, problem.trans_b)
        exact *= _scale(operands.scale_a) * _scale(operands.alpha_vector)
        exact *= _scale(operands.scale_b).mT * scalar(problem.alpha, problem.alpha_imag)
        if problem.reads_c:
            beta = scalar(problem.beta, problem.beta_imag) * _scale(operands.scale_c)
            exact += beta * _wide(operands.c)
        if operands.bias:
            exact += _wide(operands.bias)
        _exact(address, operands.d)[...] = _activated(exact, problem) * _scale(operands.scale_d)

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
