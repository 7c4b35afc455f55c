"""This module allocates and fills a problem's memory, in copies that rotate to defeat caches.

inputs   | A B C bias scales compressed | A B C bias scales compressed | ...
outputs  | guard D E guard | D E | D E | ... | workspace guard |
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import accumulate

from sweep.core.dtypes import is_complex, is_integer, is_measurable
from sweep.core.errors import OutOfMemory, Unsupported
from sweep.core.fields import ACTIVATIONS
from sweep.core.problem import Layout, Problem
from sweep.core.units import MIB, format_bytes
from sweep.providers.base import Compression
from sweep.runtimes.base import GUARD_BYTE, Matrix, Operands, Runtime, Span, reference_layout
from sweep.worker.operands.amplitudes import SCALE_RANGES, amplitudes

_ALIGNMENT_BYTES = 256
# Tiny problems would need millions of copies, more than all their launches together.
_MOST_COPIES = 4096


def _aligned(size_bytes: int) -> int:
    return -(-size_bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES


def _outputs(problem: Problem) -> dict[str, Layout]:
    return {name: problem.layout(name) for name in ("de" if problem.e_type else "d")}


def _column(dtype: str, rows: int) -> Layout:
    return Layout(dtype, rows, 1, rows, rows, 1)


def _placed(layouts: dict[str, Layout], address: int) -> dict[str, Matrix]:
    starts = accumulate((_aligned(each.span_bytes) for each in layouts.values()), initial=address)
    return dict(zip(layouts, map(Matrix, starts, layouts.values()), strict=False))


def _without_meaning(problem: Problem) -> Iterator[str]:
    """Yields each combination in the problem for which no right result is defined."""
    stored = [dtype for dtype in (*problem.types, problem.e_type) if dtype]
    if not is_complex(problem.a_type):
        if any(map(is_complex, [*stored, problem.bias_type or "", problem.compute_type])):
            yield "real and complex types together"
        if problem.alpha_imag or problem.beta_imag:
            yield "an imaginary alpha or beta with real types"
    elif not all(map(is_complex, stored)):
        yield "real and complex types together"
    elif problem.activation != "none":
        yield f"{problem.activation} of complex numbers"
    if is_complex(problem.a_type) and problem.sparse != "none":
        yield "sparse complex numbers"
    if problem.compute_type == "i32" and not all(map(is_integer, problem.types[:2])):
        yield "compute type i32 with floating-point A or B"


def require_measurable(problem: Problem) -> None:
    """Raises Unsupported for a problem that cannot be filled or checked, whatever its provider."""
    types = (*problem.types, problem.bias_type, problem.e_type)
    missing = [f"type {dtype}" for dtype in types if dtype and not is_measurable(dtype)]
    if problem.activation not in ACTIVATIONS:
        missing.append(f"activation {problem.activation}")
    if missing := [*dict.fromkeys(missing), *_without_meaning(problem), *problem.extras]:
        raise Unsupported(f"gemm-sweep does not support {', '.join(missing)}")
    for name, layout in _outputs(problem).items():
        if layout.overlaps_itself:
            raise Unsupported(
                f"with stride_{name} {layout.stride} the outputs of the batch overlap, so no "
                f"result is right; use at least {layout.ld * layout.cols}"
            )
    if problem.sparse != "none":
        layout = problem.layout(problem.sparse)
        if layout.stride and layout.overlaps_itself:
            raise Unsupported(
                f"with stride_{problem.sparse} {layout.stride} the sparse matrices overlap, so "
                f"pruning one would change the next; use 0 or at least {layout.ld * layout.cols}"
            )


class Footprint:
    """A Footprint says how much memory a problem takes, for each rotating copy and besides them."""

    def __init__(
        self,
        problem: Problem,
        workspace_bytes: int,
        validated: bool,
        compression: Compression | None = None,
    ) -> None:
        self.outputs, self.compression = _outputs(problem), compression
        self.inputs = {"a": problem.layout("a"), "b": problem.layout("b")}
        # Applications pass D for an unused C, and so do we.
        if problem.reads_c or problem.layout("c") != self.outputs["d"]:
            self.inputs["c"] = problem.layout("c")
        if problem.bias_type:
            self.inputs["bias"] = _column(problem.bias_type, problem.m)
        self.inputs |= {name: _column("f32", rows) for name, rows in problem.scales.items()}
        if compression:
            self.inputs["compressed"] = _column("i8", compression.size_bytes)
        self.input_bytes = sum(_aligned(each.span_bytes) for each in self.inputs.values())
        self.output_bytes = sum(_aligned(each.span_bytes) for each in self.outputs.values())
        self.copy_bytes = self.input_bytes + self.output_bytes
        self.touched_bytes = self.copy_bytes  # by the launch that reads the least
        if compression:
            unread_bytes = _aligned(self.inputs[problem.sparse].span_bytes) + compression.size_bytes
            self.touched_bytes += compression.form_bytes - unread_bytes
        # Room for a whole tile of columns written too many.
        tile_bytes = 256 * max(each.ld * each.element_bytes for each in self.outputs.values())
        self.guard_bytes = _aligned(min(max(tile_bytes, MIB // 16), 16 * MIB))
        self.workspace_bytes = workspace_bytes
        exact_bytes = sum(reference_layout(each).span_bytes for each in self.outputs.values())
        self.reference_bytes = exact_bytes if validated else 0
        self.fixed_bytes = 3 * self.guard_bytes + _aligned(workspace_bytes) + self.reference_bytes


def copies_wanted(footprints: Sequence[Footprint], rotating_bytes: int) -> int:
    touched_bytes = sum(each.touched_bytes for each in footprints)
    return min(max(-(-rotating_bytes // touched_bytes), 1), _MOST_COPIES)


def copies_that_fit(footprints: Sequence[Footprint], wanted: int, free_bytes: int) -> int:
    fixed_bytes = sum(each.fixed_bytes for each in footprints)
    copy_bytes = sum(each.copy_bytes for each in footprints)
    if fixed_bytes + copy_bytes > free_bytes:
        raise OutOfMemory(
            f"it needs {format_bytes(fixed_bytes + copy_bytes)} with its workspace and reference, "
            f"and {format_bytes(free_bytes)} can be used"
        )
    return min(wanted, (free_bytes - fixed_bytes) // copy_bytes)


class Buffers:
    """Buffers own one problem's device memory: operands, workspace, guard bytes and reference."""

    def __init__(
        self, runtime: Runtime, problem: Problem, footprint: Footprint, copies: int, seed: int
    ) -> None:
        self._runtime, self._problem, self._seed = runtime, problem, seed
        self._input_names = tuple(name for name in footprint.inputs if name != "compressed")
        self._compression = footprint.compression
        self.scale_factors: Mapping[str, float] = {}
        guard_bytes, output_bytes = footprint.guard_bytes, footprint.output_bytes
        workspace_bytes = _aligned(footprint.workspace_bytes)

        def allocate(size_bytes: int) -> int:
            address = runtime.allocate(size_bytes)
            cleanup.callback(runtime.free, address)
            return address

        with ExitStack() as cleanup:
            inputs = allocate(copies * footprint.input_bytes)
            outputs = allocate(3 * guard_bytes + copies * output_bytes + workspace_bytes)
            self.reference = Span(
                allocate(footprint.reference_bytes) if footprint.reference_bytes else 0,
                footprint.reference_bytes,
            )
            self._cleanup = cleanup.pop_all()

        workspace_address = outputs + 2 * guard_bytes + copies * output_bytes
        workspace = Span(workspace_address, footprint.workspace_bytes)
        self.first_inputs = Span(inputs, footprint.input_bytes)
        self.guarded = (
            Span(outputs, 2 * guard_bytes + output_bytes),
            Span(workspace.address + workspace_bytes, guard_bytes),
        )

        @cache
        def operands(copy: int) -> Operands:
            start, guards_before = inputs + copy * footprint.input_bytes, 2 if copy else 1
            results = outputs + guards_before * guard_bytes + copy * output_bytes
            found = _placed(footprint.inputs, start) | _placed(footprint.outputs, results)
            found.setdefault("c", found["d"])
            return Operands(bias=found.pop("bias", None), workspace=workspace, **found)

        self.copies, self.operands = copies, operands
        # Fresh memory is mapped at its first use, which must not fall inside a timed launch.
        runtime.set_bytes(Span(outputs, workspace.address - outputs), GUARD_BYTE)
        try:
            self.fill()
        except (OutOfMemory, Unsupported):  # from the library that compresses
            self.close()
            raise

    def rescale(self, factors: Mapping[str, float]) -> None:
        """Fills the inputs again, with these scales at a multiple of their usual values."""
        self.scale_factors = factors
        self.fill()

    def fill(self) -> None:
        """Gives every copy the same random inputs, whatever has been written over them."""
        arithmetic, sizes = self._runtime.arithmetic, amplitudes(self._problem)
        for position, name in enumerate(self._input_names):
            matrix, seed = getattr(self.operands(0), name), (16 * self._seed + position) % 2**64
            if name in SCALE_RANGES:
                (low, high), factor = SCALE_RANGES[name], self.scale_factors.get(name, 1)
                arithmetic.fill_scales(matrix, factor * low, factor * high, seed)
            else:
                arithmetic.fill(matrix, getattr(sizes, name), seed)
            if name == self._problem.sparse:
                arithmetic.prune(self._problem, matrix)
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
