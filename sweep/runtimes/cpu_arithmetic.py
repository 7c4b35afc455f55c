"""Filling and checking in host memory, through numpy."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.runtimes.base import (
    GUARD_BYTE,
    Arithmetic,
    Findings,
    Matrix,
    Operands,
    Span,
    Tolerance,
    host_bytes,
    poison_byte,
)
from sweep.workload.dtypes import limits, numpy_type
from sweep.workload.problem import Layout, Problem


def _packed_float64(address: int, like: Layout) -> NDArray[np.float64]:
    packed = like._replace(dtype="f64", ld=like.rows, stride=like.rows * like.cols)
    return Matrix(address, packed).array()


def _bits(matrix: Matrix) -> NDArray[Any]:
    return matrix.array().view(f"u{matrix.layout.element_bytes}")


def _repeated(byte: int, matrix: Matrix) -> int:
    return int.from_bytes(bytes([byte]) * matrix.layout.element_bytes, "little")


class CpuArithmetic(Arithmetic):
    def fill(self, matrix: Matrix, amplitude: float, seed: int) -> None:
        layout = matrix.layout
        values = np.random.default_rng(seed).uniform(-amplitude, amplitude, layout.span)
        values[np.abs(values) < float(limits(layout.dtype).smallest_normal)] = 0
        host_bytes(matrix.address, layout.span_bytes).view(numpy_type(layout.dtype))[:] = values

    def reference(self, problem: Problem, operands: Operands, address: int) -> None:
        a, b = operands.a.array().astype(np.float64), operands.b.array().astype(np.float64)
        exact = (a if problem.trans_a == "N" else a.mT) @ (b if problem.trans_b == "N" else b.mT)
        exact *= problem.alpha
        if problem.beta:
            exact += problem.beta * operands.c.array().astype(np.float64)
        if operands.bias:
            exact += operands.bias.array().astype(np.float64)
        if problem.activation == "relu":
            exact = np.maximum(exact, 0)
        elif problem.activation == "gelu":
            exact *= 0.5 + 0.5 * np.tanh(math.sqrt(2 / math.pi) * (exact + 0.044715 * exact**3))
        _packed_float64(address, operands.d.layout)[...] = exact

    def poison(self, output: Matrix) -> None:
        _bits(output)[...] = _repeated(poison_byte(output.layout.dtype), output)

    def compare(
        self, output: Matrix, reference: int, tolerance: Tolerance, guarded: Sequence[Span]
    ) -> Findings:
        exact = _packed_float64(reference, output.layout)
        with np.errstate(invalid="ignore", over="ignore"):
            found = output.array().astype(np.float64)
            error = np.abs(found - exact) / (
                tolerance.absolute + tolerance.relative * np.abs(exact)
            )
        finite = np.isfinite(found)
        bad = ~finite | (error > 1)
        poison = _repeated(poison_byte(output.layout.dtype), output)
        unwritten = int(np.count_nonzero(_bits(output) == poison))
        _bits(output)[...] = _repeated(GUARD_BYTE, output)
        return Findings(
            unwritten=unwritten,
            not_finite=int(np.count_nonzero(~finite)) - unwritten,
            inaccurate=int(np.count_nonzero(bad & finite)),
            first_bad=int(np.argmax(bad.mT)),
            worst_error=float(np.max(error, where=finite, initial=0)),
            stray_bytes=sum(int(np.count_nonzero(host_bytes(*s) != GUARD_BYTE)) for s in guarded),
        )

    def checksum(self, span: Span) -> int:
        return zlib.crc32(host_bytes(*span).data)
