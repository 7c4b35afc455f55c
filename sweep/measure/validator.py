"""Checks a solution's whole output, and that it wrote nowhere else."""

from collections.abc import Callable

from sweep.measure.buffers import Buffers
from sweep.measure.tolerance import tolerance
from sweep.runtimes.base import GUARD_BYTE, Findings, Operands, Runtime
from sweep.units import count
from sweep.workload.problem import Problem


class Validator:
    def __init__(self, runtime: Runtime, problem: Problem, buffers: Buffers) -> None:
        self._runtime, self._problem, self._buffers = runtime, problem, buffers
        self._arithmetic = runtime.arithmetic
        self._operands = buffers.operands(0)
        self._tolerance = tolerance(problem)
        self._arithmetic.reference(problem, self._operands, buffers.reference.address)
        self._input_sum = self._arithmetic.checksum(buffers.first_inputs)
        self._reference_sum = self._arithmetic.checksum(buffers.reference)
        self.worst_passing_error = 0.0  # as a share of the tolerance

    def repair(self) -> None:
        """Undo what unchecked solutions may have written, so that the next is not blamed for it."""
        if self._inputs_changed():
            self._buffers.fill()
        if self._arithmetic.checksum(self._buffers.reference) != self._reference_sum:
            self._arithmetic.reference(
                self._problem, self._operands, self._buffers.reference.address
            )
        for span in self._buffers.guarded:
            self._runtime.set_bytes(span, GUARD_BYTE)

    def _inputs_changed(self) -> bool:
        return self._arithmetic.checksum(self._buffers.first_inputs) != self._input_sum

    def fault(self, launch: Callable[[Operands], None]) -> str:
        """What is wrong with one launch's result, or nothing. Call `repair` before a series."""
        output, reference = self._operands.d, self._buffers.reference.address
        self._arithmetic.poison(output)
        launch(self._operands)
        findings = self._arithmetic.compare(
            output, reference, self._tolerance, self._buffers.guarded
        )
        faults = self._describe(findings)
        if self._inputs_changed():
            faults.append("it wrote to its inputs")
        if faults:
            self.repair()
        else:
            self.worst_passing_error = max(self.worst_passing_error, findings.worst_error)
        return "; ".join(faults)

    def _describe(self, findings: Findings) -> list[str]:
        problem, faults = self._problem, []
        if findings.unwritten:
            faults.append(f"{count(findings.unwritten, 'element')} not written")
        if findings.not_finite:
            faults.append(f"{count(findings.not_finite, 'element')} NaN or infinite")
        if findings.inaccurate:
            faults.append(
                f"{count(findings.inaccurate, 'element')} off by up to "
                f"{findings.worst_error:.3g} times the tolerance"
            )
        if faults:
            column, row = divmod(findings.first_bad, problem.m)
            matrix, column = divmod(column, problem.n)
            where = f"row {row}, column {column}" + f" of matrix {matrix}" * (problem.batch > 1)
            faults[-1] += f" (first at {where})"
        if findings.stray_bytes:
            faults.append(f"{count(findings.stray_bytes, 'byte')} written outside the output")
        return faults
