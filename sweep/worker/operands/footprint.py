"""This module computes how much memory a problem takes, and how many copies of it to rotate."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sweep.core.errors import OutOfMemory
from sweep.core.layout import dense_layout, reference_layout
from sweep.core.operands import Form, Matrix
from sweep.core.operations.dense import Matrices
from sweep.core.packing import round_up
from sweep.core.problem import Problem
from sweep.core.units import MIB, format_bytes
from sweep.providers.base import Compression

_ALIGNMENT_BYTES = 256
# Tiny problems would need millions of copies, more than all their launches together.
_MOST_COPIES = 4096


def aligned(size_bytes: int) -> int:
    return round_up(size_bytes, _ALIGNMENT_BYTES)


def _total_bytes(each_part: Iterable[Matrices]) -> int:
    return sum(aligned(each.size_bytes) for matrices in each_part for each in matrices.values())


class PartMatrices(NamedTuple):
    """PartMatrices are the matrices of a plain problem, or of one member of a group."""

    inputs: Matrices
    outputs: Matrices
    plain: Matrices  # the inputs that are packed, as they are before that
    references: Matrices  # the outputs' exact values

    @classmethod
    def of(cls, part: Problem, validated: bool, forms: Iterable[Form]) -> "PartMatrices":
        inputs, outputs = part.operation.inputs(), part.operation.outputs()
        plain = {name: Matrix(0, each.layout) for name, each in inputs.items() if each.packing}
        inputs |= {form: Matrix(0, inputs[form.name].layout, form.packing) for form in forms}
        exact = {name: Matrix(0, reference_layout(each.layout)) for name, each in outputs.items()}
        return cls(inputs, outputs, plain, exact if validated else {})


class Footprint:
    """A Footprint says how much memory a problem takes, for each rotating copy and besides them."""

    def __init__(
        self,
        problem: Problem,
        workspace_bytes: int,
        validated: bool,
        compression: Compression | None = None,
        forms: Sequence[Form] = (),  # of a problem that has one part
        spare_bytes: int = 0,  # after D, of a problem that has no other output
    ) -> None:
        self.parts = [PartMatrices.of(part, validated, forms) for part in problem.parts]
        self.workspace_bytes, self.compression = workspace_bytes, compression
        inputs = self.parts[0].inputs
        unread_bytes = sum(part.operation.unread_bytes() for part in problem.parts)
        unread_bytes += sum(max(inputs[name].size_bytes, each.size_bytes) for name, each in forms)
        if compression:
            inputs["compressed"] = Matrix(0, dense_layout("i8", compression.size_bytes))
            unread_bytes += aligned(inputs[compression.operand].size_bytes)
            unread_bytes += compression.size_bytes - compression.form_bytes
        self.input_bytes = _total_bytes(part.inputs for part in self.parts)
        self.spare_bytes = aligned(spare_bytes)
        unread_bytes += self.spare_bytes
        self.output_bytes = _total_bytes(part.outputs for part in self.parts) + self.spare_bytes
        self.plain_bytes = _total_bytes(part.plain for part in self.parts)
        self.reference_bytes = _total_bytes(part.references for part in self.parts)
        self.copy_bytes = self.input_bytes + self.output_bytes
        self.touched_bytes = self.copy_bytes - unread_bytes  # by the launch that reads the least
        # Room for a whole tile of columns written too many.
        layouts = [each.layout for part in self.parts for each in part.outputs.values()]
        tile_bytes = 256 * max(each.ld * each.element_bytes for each in layouts)
        self.guard_bytes = aligned(min(max(tile_bytes, MIB // 16), 16 * MIB))
        self.fixed_bytes = 3 * self.guard_bytes + aligned(workspace_bytes)
        self.fixed_bytes += self.plain_bytes + self.reference_bytes


def copies_wanted(footprints: Sequence[Footprint], rotating_bytes: int) -> int:
    touched_bytes = sum(each.touched_bytes for each in footprints)
    most = _MOST_COPIES // max(len(each.parts) for each in footprints)
    return max(min(-(-rotating_bytes // touched_bytes), most), 1)


def copies_that_fit(footprints: Sequence[Footprint], wanted: int, free_bytes: int) -> int:
    fixed_bytes = sum(each.fixed_bytes for each in footprints)
    copy_bytes = sum(each.copy_bytes for each in footprints)
    if fixed_bytes + copy_bytes > free_bytes:
        raise OutOfMemory(
            f"it needs {format_bytes(fixed_bytes + copy_bytes)} with its workspace and reference, "
            f"and {format_bytes(free_bytes)} can be used"
        )
    return min(wanted, (free_bytes - fixed_bytes) // copy_bytes)
