"""This module checks a solution's whole output, and that it wrote nowhere else."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sweep.core.problem import Problem
from sweep.core.units import count
from sweep.runtimes.base import (
    GUARD_BYTE,
    Matrix,
    Mismatches,
    Operands,
    Runtime,
    Tolerance,
    reference_layout,
)
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.extremes import rescaled
from sweep.worker.operands.tolerance import tolerance


class _Output(NamedTuple):
    """An _Output is D or E, with the address of its reference and its tolerance."""

    matrix: Matrix
    reference: int
    tolerance: Tolerance
    element: str  # the word for one of its elements, in messages


class Validator:
    """A Validator computes one problem's reference result, and checks launches against it."""

    def __init__(self, runtime: Runtime, problem: Problem, buffers: Buffers) -> None:
        self._runtime, self._problem, self._buffers = runtime, problem, buffers
        self._arithmetic = runtime.arithmetic
        self._operands = buffers.operands(0)
        d, e, address = self._operands.d, self._operands.e, buffers.reference.address
        self._d, self._e = _Output(d, address, self._tolerance("d"), "element"), None
        if e:
            address += reference_layout(d.layout).span_bytes
            self._e = _Output(e, address, self._tolerance("e"), "auxiliary element")
        self._compute_references()
        self._input_sum = self._arithmetic.checksum(buffers.first_inputs)
        self._reference_sum = self._arithmetic.checksum(buffers.reference)
        self.worst_passing_error = 0.0  # as a share of the tolerance

    def _tolerance(self, output: str) -> Tolerance:
        usual = tolerance(self._problem, output)
        return rescaled(usual, self._problem, output, self._buffers.scale_factors)

    def _compute_references(self) -> None:
        self._arithmetic.reference(self._problem, self._operands, self._d.reference)
        if self._e:
            unscaled = self._operands._replace(scale_d=None)
            linear = replace(self._problem, activation="none")
            self._arithmetic.reference(linear, unscaled, self._e.reference)

    def repair(self) -> None:
        """Undoes what unchecked solutions may have written, so the next is not blamed for it."""
        if self._inputs_changed():
            self._buffers.fill()
        if self._arithmetic.checksum(self._buffers.reference) != self._reference_sum:
            self._compute_references()
        for span in self._buffers.guarded:
            self._runtime.set_bytes(span, GUARD_BYTE)

    def _inputs_changed(self) -> bool:
        return self._arithmetic.checksum(self._buffers.first_inputs) != self._input_sum

    def fault(self, launch: Callable[[Operands], None]) -> str:
        """Returns what is wrong with one launch's result, or "". Call `repair` before a series."""
        outputs = [self._e, self._d] if self._e else [self._d]
        for output in outputs:
            self._arithmetic.poison(output.matrix, output.reference)
        launch(self._operands)
        faults, worst_error = [], 0.0
        for output in outputs:
            # Comparing turns an output into guard bytes, so strays are counted with the last.
            guarded = self._buffers.guarded if output is self._d else ()
            mismatches = self._arithmetic.compare(
                output.matrix, output.reference, output.tolerance, guarded
            )
            faults += self._describe(mismatches, output)
            worst_error = max(worst_error, mismatches.worst_error)
        if self._inputs_changed():
            faults.append("it wrote to its inputs")
        if faults:
            self.repair()
        else:
            self.worst_passing_error = max(self.worst_passing_error, worst_error)
        return "; ".join(faults)

    def _describe(self, mismatches: Mismatches, output: _Output) -> list[str]:
        problem, faults = self._problem, []
        if mismatches.unwritten:
            faults.append(f"{count(mismatches.unwritten, output.element)} not written")
        if mismatches.not_finite:
            faults.append(f"{count(mismatches.not_finite, output.element)} NaN or infinite")
        if mismatches.inaccurate:
            unit = " times the tolerance" if any(output.tolerance) else ""
            faults.append(
                f"{count(mismatches.inaccurate, output.element)} off by up to "
                f"{mismatches.worst_error:.3g}{unit}"
            )
        if faults:
            column, row = divmod(mismatches.first_bad, problem.m)
            matrix, column = divmod(column, problem.n)
            of_matrix = f" of matrix {matrix}" if problem.batch > 1 else ""
            faults[-1] += f" (first at row {row}, column {column}{of_matrix})"
        if mismatches.stray_bytes:
            faults.append(f"{count(mismatches.stray_bytes, 'byte')} written outside the output")
        return faults
