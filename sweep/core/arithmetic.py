"""This module defines what a device must do to fill operands and to check outputs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from sweep.core.dtypes import DTYPES
from sweep.core.operands import Matrix, Operands, Span

if TYPE_CHECKING:
    from sweep.core.problem import Problem

# Fills everything around an output. It is a finite number in every type, because adding to a
# NaN leaves its bits unchanged and would hide the write.
GUARD_BYTE = 0xA5
_E8M0_BIAS = 127


def poison_byte(dtype: str) -> int:
    """Returns the byte that, repeated, is a NaN of this floating-point type."""
    return 0x80 if DTYPES[dtype].nan == "negative_zero" else 0xFF


def exponent_bounds(low: float, high: float) -> tuple[float, float]:
    """Returns the bounds of the uniform numbers that round to e8m0 codes from `low` to `high`."""
    return _E8M0_BIAS + math.log2(low) - 0.499, _E8M0_BIAS + math.log2(high) + 0.499


class Tolerance(NamedTuple):
    """A Tolerance lets an element pass within `absolute + relative * |reference|`.

    For a complex number, the size is that of the larger part. For an integer, the reference is
    saturated and half a unit more is allowed; with no tolerance at all, ties must go to even.
    """

    absolute: float
    relative: float


class Gather(NamedTuple):
    """A Gather says which columns of D each expert of an MoE layer makes. A has their weights."""

    columns: Matrix  # their numbers, one expert's after another's
    starts: Matrix  # where each expert's begin in `columns`, and where the last one's end
    most_columns: int  # of one expert
    per_column: int  # column j of D is made from column j // per_column of B
    weights: Matrix | None  # a factor for each column of D


class Mismatches(NamedTuple):
    """Mismatches counts the errors in an output, in elements unless the name says bytes."""

    unwritten: int
    not_finite: int
    inaccurate: int
    first_bad: int  # column-major index into the packed output; meaningless if none is bad
    worst_error: float  # as a multiple of the tolerance, or in units where there is none
    stray_bytes: int


class Arithmetic(ABC):
    """An Arithmetic fills operands and checks outputs on the device that holds them."""

    @abstractmethod
    def fill(self, matrix: Matrix, amplitude: float, seed: int) -> None:
        """Fills the whole span with uniform values within the amplitude, none subnormal.

        For an integer type, or one of under eight bits, they are rounded to the nearest of all.
        """

    @abstractmethod
    def fill_scales(self, scales: Matrix, low: float, high: float, seed: int) -> None:
        """Fills the whole span with uniform values between two bounds.

        For e8m0 the bounds are powers of two, and each power from one to the other is as likely.
        """

    @abstractmethod
    def prune(self, matrix: Matrix, k_is_row: bool) -> None:
        """Keeps the two largest of every four elements along K. Of equals, the earlier stays."""

    @abstractmethod
    def pack(self, plain: Matrix, packed: Matrix) -> None:
        """Writes a matrix in the form that `packed.packing` describes."""

    @abstractmethod
    def write(self, matrix: Matrix, values: NDArray[Any]) -> None:
        """Copies values, in C's order, to a matrix that has no padding."""

    @abstractmethod
    def reference(
        self, problem: Problem, operands: Operands, address: int, gather: Gather | None = None
    ) -> None:
        """Writes the exact D, neither rounded nor saturated, in `reference_layout`.

        None of the operands may be packed. With `gather`, A is a batch, and B and D are not.
        """

    @abstractmethod
    def sum_rows(self, matrix: Matrix, transposed: bool, address: int) -> None:
        """Writes the sum of each row in float64, for one matrix of the batch after another."""

    @abstractmethod
    def largest(self, exact: Matrix, address: int) -> None:
        """Writes the largest magnitude among exact values, in float64."""

    @abstractmethod
    def poison(self, output: Matrix, reference: int) -> None:
        """Sets every element, and none of the padding, to NaN.

        An integer has no NaN, and gets the end of its range that is further from the reference.
        """

    @abstractmethod
    def compare(
        self, output: Matrix, reference: int, tolerance: Tolerance, guarded: Sequence[Span]
    ) -> Mismatches:
        """Checks each element and overwrites it with GUARD_BYTE.

        Any byte of `guarded` that then differs from GUARD_BYTE is counted as stray.
        """

    @abstractmethod
    def checksum(self, span: Span) -> int:
        """Returns a digest of a span whose size is a multiple of eight."""
