"""This module allocates and fills a problem's memory, in copies that rotate to defeat caches.

inputs   | A B C bias scales compressed | A B C bias scales compressed | ... |
outputs  | guard D E guard | D E | D E | ... | workspace guard |
exact    | the plain form of packed inputs | references |
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache, partial

from sweep.core.arithmetic import GUARD_BYTE
from sweep.core.errors import OutOfMemory, Unsupported
from sweep.core.operands import Operands, Span
from sweep.core.operations.dense import Matrices
from sweep.core.operations.extremes import Factors
from sweep.core.problem import Problem
from sweep.runtimes.base import Runtime
from sweep.worker.operands.footprint import Footprint, aligned

_SEEDS_PER_PART = 2**32


def _placed(runtime: str, each_part: Iterable[Matrices], address: int) -> list[Matrices]:
    """Returns the matrices with addresses, one after another."""
    placed: list[Matrices] = []
    for matrices in each_part:
        placed.append({})
        for name, matrix in matrices.items():
            placed[-1][name] = matrix._replace(address=address, runtime=runtime)
            address += aligned(matrix.size_bytes)
    return placed


class Buffers:
    """Buffers own one problem's device memory: operands, workspace, guard bytes and references."""

    def __init__(
        self, runtime: Runtime, problem: Problem, footprint: Footprint, copies: int, seed: int
    ) -> None:
        self._runtime, self._problem, self._seed = runtime, problem, seed
        self._compression = footprint.compression
        self.scale_factors: Factors = {}
        guard_bytes, output_bytes = footprint.guard_bytes, footprint.output_bytes
        workspace_bytes, parts = aligned(footprint.workspace_bytes), footprint.parts
        exact_bytes = footprint.plain_bytes + footprint.reference_bytes

        placed = partial(_placed, runtime.name)

        def allocate(size_bytes: int) -> int:
            address = runtime.allocate(size_bytes)
            cleanup.callback(runtime.free, address)
            return address

        with ExitStack() as cleanup:
            inputs = allocate(copies * footprint.input_bytes)
            outputs = allocate(3 * guard_bytes + copies * output_bytes + workspace_bytes)
            self.exact = Span(allocate(exact_bytes) if exact_bytes else 0, exact_bytes)
            self._cleanup = cleanup.pop_all()

        workspace_address = outputs + 2 * guard_bytes + copies * output_bytes
        workspace = Span(workspace_address, footprint.workspace_bytes)
        self.first_inputs = Span(inputs, footprint.input_bytes)
        self.guarded = [
            Span(outputs, 2 * guard_bytes + output_bytes),
            Span(workspace.address + workspace_bytes, guard_bytes),
        ]
        if footprint.spare_bytes:
            written_bytes = problem.layout("d").span_bytes
            self.guarded[:1] = (
                Span(outputs, guard_bytes + written_bytes),
                Span(outputs + guard_bytes + output_bytes, guard_bytes),
            )

        def operands_of_parts(copy: int) -> list[Operands]:
            start, guards_before = inputs + copy * footprint.input_bytes, 2 if copy else 1
            results = outputs + guards_before * guard_bytes + copy * output_bytes
            read = placed((part.inputs for part in parts), start)
            written = placed((part.outputs for part in parts), results)
            return [Operands.of(r | w, workspace) for r, w in zip(read, written, strict=True)]

        @cache
        def operands(copy: int) -> Operands:
            return problem.operation.joined(operands_of_parts(copy))

        self.copies, self.operands = copies, operands
        self._first = operands_of_parts(0)
        self._unpacked = placed((part.plain for part in parts), self.exact.address)
        # For each part: the first copy's operands before packing, and its outputs' exact values.
        self.plain = [
            first._replace(**unpacked)  # type: ignore[arg-type]
            for first, unpacked in zip(self._first, self._unpacked, strict=True)
        ]
        references = self.exact.address + footprint.plain_bytes
        self.references = placed((part.references for part in parts), references)
        # Fresh memory is mapped at its first use, which must not fall inside a timed launch.
        runtime.set_bytes(Span(outputs, workspace.address - outputs), GUARD_BYTE)
        try:
            self.fill()
        except (OutOfMemory, Unsupported):  # from the library that compresses
            self.close()
            raise

    def rescale(self, factors: Factors) -> None:
        """Fills the inputs again, with these scales at a multiple of their usual values."""
        self.scale_factors = factors
        self.fill()

    def fill(self) -> None:
        """Gives every copy the same random inputs, whatever has been written over them."""
        arithmetic = self._runtime.arithmetic
        for position, part in enumerate(self._problem.parts):
            seed = self._seed + position * _SEEDS_PER_PART
            part.operation.fill(arithmetic, self.plain[position], seed, self.scale_factors)
            for name, plain in self._unpacked[position].items():
                arithmetic.pack(plain, getattr(self._first[position], name))
            for form, packed in self._first[position].forms.items():
                arithmetic.pack(getattr(self.plain[position], form.name), packed)
        if self._compression:
            self._compression.compress(self.operands(0))
        start, copy_bytes = self.first_inputs
        filled = 1
        while (more := min(filled, self.copies - filled)) > 0:
            self._runtime.copy(start + filled * copy_bytes, Span(start, more * copy_bytes))
            filled += more

    def close(self) -> None:
        self._runtime.synchronize()
        self._cleanup.close()
