"""This module defines the choices that make up one kernel, and the name that spells them."""

import re
from typing import Any, NamedTuple

Pair = tuple[int, int]  # for A and for B
Triple = tuple[int, int, int]

NO_INSTRUCTION = (0, 0, 0)


class Kernel(NamedTuple):
    """A Kernel is our GEMM with every choice made. Two equal kernels do exactly the same."""

    macro_tile: Triple  # along M, N and K
    instruction: Triple
    work_group: Triple  # waves along M and N, or threads without an instruction; the local split
    vector: Pair
    global_read: Pair
    local_read: int
    store: int
    along_k: Pair  # whether lines in LDS run along K
    pad: Pair
    pad_block_bytes: Pair  # 0 pads every line
    swizzle: Pair
    wave_separate: Pair
    prefetch: int
    prefetch_local: int
    buffers: int
    direct_to_lds: int
    # The rest reach the code as arguments, apart from whether K is split at all.
    global_split: int
    stream_k: int
    mapping: int
    chiplets: Pair  # how many, and over how many workgroups they are renumbered
    stagger: Triple  # how many starts, the bytes between them, and which index chooses

    @property
    def name(self) -> str:
        """The name uses Tensile's abbreviations and, like Tensile, an `n` for a minus sign."""
        values = ("x".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in self)
        return "_".join(map(str.__add__, _ABBREVIATIONS, values)).replace("-", "n")

    @classmethod
    def from_name(cls, name: str) -> "Kernel":
        if not (match := _NAME.fullmatch(name)):
            raise ValueError(f"{name!r} is not the name of a generated kernel")
        numbers = [tuple(map(int, text.replace("n", "-").split("x"))) for text in match.groups()]
        values: list[Any] = [each if len(each) > 1 else each[0] for each in numbers]
        return cls(*values)

    @property
    def on_matrix_cores(self) -> bool:
        return self.instruction != NO_INSTRUCTION

    @property
    def splits_k(self) -> bool:
        return self.global_split > 1 or self.stream_k > 0

    def threads(self, wave: int) -> int:
        along_m, along_n, teams = self.work_group
        return along_m * along_n * teams * (wave if self.on_matrix_cores else 1)


_ABBREVIATIONS = [
    *("MT", "MI", "WG", "VW", "GRVW", "LRVW", "SVW", "TLDS", "LP", "LBSPP", "XOR", "WSGR"),
    *("PGR", "PLR", "LB", "DTL", "GSU", "SK", "WGM", "XCC", "SU"),
]
_NAME = re.compile("_".join(rf"{each}(n?\d+(?:x\d+)*)" for each in _ABBREVIATIONS))
