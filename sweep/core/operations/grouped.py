"""This module defines the grouped GEMM: several products of one kind, each with its own sizes."""

from collections.abc import Sequence

from sweep.core.errors import Unsupported
from sweep.core.operands import Matrix, Operands
from sweep.core.operations.dense import Dense


class Grouped(Dense):
    """Grouped is the operation whose members are each filled and checked as a problem alone."""

    name, has_override_key = "grouped", False

    @property
    def flops(self) -> int:
        return sum(part.flops for part in self.problem.parts)

    @property
    def elements(self) -> int:
        return sum(part.elements for part in self.problem.parts)

    @property
    def least_bytes(self) -> float:
        return sum(part.operation.least_bytes for part in self.problem.parts)

    def require_measurable(self) -> None:
        if self.problem.sparse != "none":
            raise Unsupported("gemm-sweep does not support sparsity with groups")
        for part in dict.fromkeys(self.problem.parts):
            part.operation.require_measurable()

    def scale(self, name: str) -> Matrix:
        return self.problem.parts[0].operation.scale(name)

    def scale_range(self, name: str) -> tuple[float, float]:
        return self.problem.parts[0].operation.scale_range(name)

    def part_names(self) -> list[str]:
        members = enumerate(self.problem.members)
        return [f"member {number}" for number, each in members if not each.is_empty]

    def joined(self, parts: Sequence[Operands]) -> Operands:
        return parts[0]._replace(members=tuple(parts))
