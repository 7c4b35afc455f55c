"""This module checks a solution's whole output, and that it wrote nowhere else."""

from collections.abc import Callable
from typing import NamedTuple

from sweep.core.arithmetic import GUARD_BYTE, Mismatches, Tolerance
from sweep.core.operands import Matrix, Operands
from sweep.core.problem import Problem
from sweep.core.units import count
from sweep.runtimes.base import Runtime
from sweep.worker.operands.buffers import Buffers

# Messages use these words for an output's elements.
_ELEMENTS = {
    "d": "element",
    "e": "auxiliary element",
    "bias_gradient": "bias gradient",
    "amax": "amax value",
}
_MOST_FAULTS_NAMED = 6  # every member of a group may have the same


class _Output(NamedTuple):
    """An _Output is a matrix that a launch writes, with the address of its reference."""

    matrix: Matrix
    reference: int
    tolerance: Tolerance
    element: str  # the word for one of its elements
    part: str  # what the problem calls the part that it belongs to


class Validator:
    """A Validator computes one problem's reference result, and checks launches against it."""

    def __init__(self, runtime: Runtime, problem: Problem, buffers: Buffers) -> None:
        self._runtime, self._problem, self._buffers = runtime, problem, buffers
        self._arithmetic = runtime.arithmetic
        self._operands = buffers.operands(0)
        part_names = problem.operation.part_names()
        self._outputs = [
            _Output(
                getattr(buffers.plain[position], name),
                exact.address,
                part.operation.tolerance(name, buffers.scale_factors),
                _ELEMENTS[name],
                part_names[position],
            )
            for position, part in enumerate(problem.parts)
            for name, exact in reversed(buffers.references[position].items())
        ]
        self._compute_references()
        self._input_sum = self._arithmetic.checksum(buffers.first_inputs)
        self._exact_sum = self._arithmetic.checksum(buffers.exact)
        self.worst_passing_error = 0.0  # as a share of the tolerance

    def _compute_references(self) -> None:
        buffers = self._buffers
        for part, plain, exact in zip(
            self._problem.parts, buffers.plain, buffers.references, strict=True
        ):
            addresses = {name: each.address for name, each in exact.items()}
            part.operation.write_references(self._arithmetic, plain, addresses)

    def repair(self) -> None:
        """Undoes what unchecked solutions may have written, so the next is not blamed for it."""
        exact_changed = self._arithmetic.checksum(self._buffers.exact) != self._exact_sum
        if exact_changed or self._inputs_changed():
            self._buffers.fill()
        if exact_changed:
            self._compute_references()
        for span in self._buffers.guarded:
            self._runtime.set_bytes(span, GUARD_BYTE)

    def _inputs_changed(self) -> bool:
        return self._arithmetic.checksum(self._buffers.first_inputs) != self._input_sum

    def fault(self, launch: Callable[[Operands], None]) -> str:
        """Returns what is wrong with one launch's result, or "". Call `repair` before a series."""
        outputs = self._outputs
        for output in outputs:
            self._arithmetic.poison(output.matrix, output.reference)
        launch(self._operands)
        faults, worst_error = [], 0.0
        for output in outputs:
            # Comparing turns an output into guard bytes, so strays are counted with the last.
            guarded = self._buffers.guarded if output is outputs[-1] else ()
            mismatches = self._arithmetic.compare(
                output.matrix, output.reference, output.tolerance, guarded
            )
            faults += self._describe(mismatches, output)
            worst_error = max(worst_error, mismatches.worst_error)
        if (unnamed := len(faults) - _MOST_FAULTS_NAMED) > 0:
            faults[_MOST_FAULTS_NAMED:] = [f"{unnamed:,} more such faults"]
        if self._inputs_changed():
            faults.append("it wrote to its inputs")
        if faults:
            self.repair()
        else:
            self.worst_passing_error = max(self.worst_passing_error, worst_error)
        return "; ".join(faults)

    def _describe(self, mismatches: Mismatches, output: _Output) -> list[str]:
        layout, faults = output.matrix.layout, []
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
            column, row = divmod(mismatches.first_bad, layout.rows)
            matrix, column = divmod(column, layout.cols)
            of_matrix = f" of matrix {matrix}" if layout.batch > 1 else ""
            of_matrix += output.part and f" of {output.part}"
            faults[-1] += f" (first at row {row}, column {column}{of_matrix})"
        if mismatches.stray_bytes:
            faults.append(f"{count(mismatches.stray_bytes, 'byte')} written outside the output")
        return faults
