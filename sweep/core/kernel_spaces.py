"""This module describes, in Tensile's terms, the kernels that a file asks to have generated."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sweep.core.ids import chosen_fields, digest

# A list such as a WorkGroup is a tuple. Booleans are 0 and 1, unless Tensile is to get them.
Setting = int | float | str | tuple[int, ...]
# Parameters that are set together, as pairs of a name and a value.
Alternative = tuple[tuple[str, Setting], ...]


@dataclass(frozen=True)
class _Space:
    def as_dict(self) -> dict[str, Any]:
        return chosen_fields(self)

    @cached_property
    def id(self) -> str:
        return digest(self.as_dict())


@dataclass(frozen=True)
class Forks(_Space):
    """Forks is a kernel space made of every way to take one alternative from each axis.

    A later axis overrides an earlier one.
    """

    axes: tuple[tuple[Alternative, ...], ...]
    # Only where Tensile builds the forks: YAML with the config's ProblemType and any
    # InternalSupportParams, or else a logic file's whole Solution and its problem type's Name.
    template: str = ""

    @property
    def combinations(self) -> int:
        return math.prod(map(len, self.axes))


@dataclass(frozen=True)
class Recipe(_Space):
    """A Recipe holds GEKO's options, from which forks are designed for each problem."""

    compute_units: int | None = None  # None is the device's own count
    chiplets: int | None = None
    stream_k: bool | None = None  # False splits K by GlobalSplitU instead, and None tries both
    tile_filter: int = 2  # MI_FILTER
    macro_tile: tuple[int, int, int] | None = None  # MT0, MT1 and DepthU
    narrow: bool = False  # USE_HEURISTICS: fewer values of each parameter
    most_kernels: int | None = None


KernelSpace = Forks | Recipe


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def space_from_dict(stored: dict[str, Any]) -> KernelSpace:
    """Rebuilds a space from the output of `as_dict`, after a round trip through JSON."""
    values = {name: _frozen(value) for name, value in stored.items()}
    return Forks(**values) if "axes" in values else Recipe(**values)
