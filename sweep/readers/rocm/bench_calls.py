"""This module combines a kind of GEMM with its sizes to make a problem.

Leading dimensions and strides that are too small are raised as the bench program raises them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sweep.core.fields import LARGEST_STRIDE
from sweep.core.layout import stored_shapes
from sweep.core.members import Member
from sweep.core.problem import Problem
from sweep.core.values import LARGEST_EXTENT
from sweep.core.workload import Timing, Workload

# These vary from one call of a kind to the next. Each maps to its largest value.
NUMBERS = {
    **dict.fromkeys(("m", "n", "k", "batch_count", "solution_index"), LARGEST_EXTENT),
    **{f"ld{name}": LARGEST_EXTENT for name in "abcde"},
    **{f"stride_{name}": LARGEST_STRIDE for name in "abcde"},
}
_STORAGE_KEYS = {name: (f"ld{name}", f"stride_{name}") for name in "abcde"}
_ROCBLAS_DEFAULT_LD, _ROCBLAS_DEFAULT_STRIDE = 128, 16384
_DEFAULT_SIZES = (128, 128, 128)


class BenchCall(NamedTuple):
    """A BenchCall is one call of a bench program: its problem, its timing, and any notes."""

    problem: Problem
    timing: Timing
    notes: list[str]
    from_rocblas: bool = False

    def add_to(self, workload: Workload, place: str, calls: int, listed: int) -> None:
        workload.add(self.problem, self.timing, calls, listed, from_rocblas=self.from_rocblas)
        for note in self.notes:
            workload.notes.add(place, note, listed or 1)


class LeftOut(NamedTuple):
    """A LeftOut says why a command, row or test case gives no problem."""

    reason: str


class CallKind(NamedTuple):
    """A CallKind is a call without its NUMBERS. A long file has few, so each is read once."""

    library: str
    function: str
    fields: dict[str, Any]  # all the fields of a Problem
    timing: Timing
    notes: tuple[str, ...]
    dashes: str  # "--" for a command line, and empty for YAML
    any_stride: bool
    in_place: bool  # D is C
    row_major: str  # the letters of the operands that are stored by rows
    bias_stride: int  # hipSPARSELt's; 0 is one bias for the whole batch
    members: tuple[Member, ...] = ()  # of a group, whose sizes are these and not its NUMBERS

    @property
    def is_batched(self) -> bool:
        return self.library == "hipblaslt" or "batched" in self.function

    def sized(self, numbers: Mapping[str, int]) -> BenchCall | LeftOut:
        if self.members:
            return self._grouped(numbers)
        notes = list(self.notes)
        m, n, k = map(numbers.get, "mnk", _DEFAULT_SIZES)
        batch = numbers.get("batch_count", 1)
        if not self.is_batched:
            if batch > 1:
                notes.append(
                    f"{self.function} ignores the batch count; "
                    "use a strided_batched function for it"
                )
            batch = 1
        least = min(m, n, k, batch)
        if least < 0:
            return LeftOut("a negative size or batch count is only there to be refused")
        if least == 0:
            return LeftOut("a size of 0 leaves nothing to multiply")
        if max(numbers.values(), default=0) > LARGEST_EXTENT and (
            beyond := [name for name, number in numbers.items() if number > NUMBERS[name]]
        ):
            return LeftOut(f"{beyond[0]} is over the limit of {NUMBERS[beyond[0]]:,}")
        if absent := [name for name in "mnk" if name not in numbers]:
            names = ", ".join(f"-{name}" if self.dashes else name.upper() for name in absent)
            notes.append(f"{names} not given, so {self.library}-bench's default of 128 is used")
        if numbers.get("solution_index", 0) not in (0, -1):
            notes.append(f"{self.dashes}solution_index is ignored, since every solution is tried")
        fields: dict[str, Any] = self.fields | {"m": m, "n": n, "k": k, "batch": batch}
        self._add_storage(fields, numbers, notes)
        if self.bias_stride and batch > 1:
            kept = self.any_stride and self.bias_stride > 0
            stride = self.bias_stride if kept else max(self.bias_stride, m)
            fields["extras"] = tuple(sorted([*fields["extras"], f"bias_stride={stride}"]))
        problem = Problem.from_all_fields(fields)
        return BenchCall(problem, self.timing, notes, self.library == "rocblas")

    def _grouped(self, numbers: Mapping[str, int]) -> BenchCall | LeftOut:
        notes, batch = list(self.notes), numbers.get("batch_count", 1)
        if batch < 1 or not any(all(each[:3]) for each in self.members):
            return LeftOut("a size of 0 leaves nothing to multiply")
        if batch > 1 and any(numbers.get(f"stride_{name}") for name in "abcde"):
            notes.append("a group's strides are ignored, and each member's batch is packed")
        members = []
        for member in self.members:
            shapes = stored_shapes(*member[:3], self.fields["trans_a"], self.fields["trans_b"])
            rows = {f"ld{name}": shape[0] for name, shape in shapes.items()} | {"lde": member.m}
            short = {name: 0 for name, ld in member.padding.items() if ld < rows[name]}
            notes += map(self._raised, short)
            members.append(member._replace(**short))
        fields: dict[str, Any] = self.fields | {"batch": batch, "members": tuple(members)}
        return BenchCall(Problem.fill(**fields), self.timing, list(dict.fromkeys(notes)))

    def _add_storage(
        self, fields: dict[str, Any], numbers: Mapping[str, int], notes: list[str]
    ) -> None:
        shapes = stored_shapes(
            fields["m"], fields["n"], fields["k"], fields["trans_a"], fields["trans_b"]
        )
        if fields["e_type"]:
            shapes["e"] = shapes["d"]
        usual_ld = _ROCBLAS_DEFAULT_LD if self.library == "rocblas" and self.dashes else 0
        is_strided = fields["batch"] > 1 and (
            self.library == "hipblaslt" or "strided" in self.function
        )
        for name, (rows, cols) in shapes.items():
            if name == "d" and self.in_place:
                fields["ldd"], fields["stride_d"] = fields["ldc"], fields["stride_c"]
                continue
            if name in self.row_major:
                # A lone matrix's stride means nothing, and stays as Problem.create has it.
                rows, cols = cols, rows if fields["batch"] > 1 else cols
            ld_key, stride_key = _STORAGE_KEYS[name]
            ld = numbers.get(ld_key, usual_ld)
            if ld < rows:
                if ld_key in numbers and ld != -1:
                    notes.append(self._raised(ld_key))
                ld = rows
            fields[ld_key] = ld
            stride = ld * cols
            if is_strided:
                stride = self._stride(name, numbers.get(stride_key), stride, notes)
            fields[stride_key] = stride

    def _stride(self, name: str, stated: int | None, packed: int, notes: list[str]) -> int:
        key, is_input = f"stride_{name}", name in "ab"
        if stated is None and self.library == "rocblas" and self.dashes:
            if packed <= _ROCBLAS_DEFAULT_STRIDE:
                return _ROCBLAS_DEFAULT_STRIDE
            if not (is_input or self.any_stride):
                return packed
            notes.append(
                f"--{key} not given, so rocblas-bench's default of {_ROCBLAS_DEFAULT_STRIDE} is "
                "used, and the matrices overlap"
            )
            return _ROCBLAS_DEFAULT_STRIDE
        if stated is None or (stated == -1 and self.library == "hipsparselt"):
            return packed
        if stated < 0:
            notes.append(f"a negative {self.dashes}{key} is timed as a packed batch")
            return packed
        if stated >= packed or self.any_stride:
            return stated
        if self.library == "hipblaslt":
            switch = "--any_stride" if self.dashes else "`any_stride: true`"
            notes.append(
                f"{self.dashes}{key} is raised to a whole matrix, as hipblaslt-bench does; "
                f"add {switch} to keep it (0 then broadcasts)"
            )
            return packed
        if is_input and (self.library == "rocblas" or stated == 0):
            return stated
        notes.append(self._raised(key))
        return packed

    def _raised(self, key: str) -> str:
        return (
            f"{self.dashes}{key} is too small for the matrix, "
            "and is raised as the bench program does"
        )
