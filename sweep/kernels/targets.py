"""This module describes the GPUs that the kernel compiles for, and their matrix instructions."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from sweep.core.dtypes import is_fp8
from sweep.core.errors import Unsupported
from sweep.core.gpus import Architecture, find_architecture

_COMPUTE_UNITS_PER_CHIPLET = 38  # at most


class Target(NamedTuple):
    """A Target is the GPU that a kernel is generated for."""

    arch: str
    compute_units: int
    lds_bytes: int  # the most that a workgroup may have

    @property
    def is_amd(self) -> bool:
        return self.arch.startswith("gfx")

    @property
    def wave(self) -> int:
        return 64 if self.is_amd else 32

    @property
    def chiplets(self) -> int:
        """The number of chiplets is exact for MI300X, MI300A, MI355X and their partitions."""
        return -(-self.compute_units // _COMPUTE_UNITS_PER_CHIPLET) if self.is_amd else 1

    def registers(self, threads: int) -> int:
        """Returns the most registers that each thread of a workgroup this large can have."""
        waves_per_simd = -(-threads // (4 * self.wave))
        return min(512 // waves_per_simd, 512 if self.is_amd else 255)


def _architecture(arch: str) -> Architecture:
    if found := find_architecture(arch):
        return found
    raise Unsupported(f"the kernel is written for gfx942, gfx950 and sm_80 on, not for {arch}")


def target_for(arch: str, compute_units: int = 0) -> Target:
    """Returns the target. `compute_units` defaults to that of the architecture's usual GPU."""
    known = _architecture(arch)
    return Target(arch, compute_units or known.compute_units, known.lds_kib * 1024)


class Instruction(NamedTuple):
    """An Instruction is one matrix instruction: an MFMA on AMD, or an mma on NVIDIA."""

    shape: tuple[int, int, int]  # along our M, N and K
    name: str  # clang's builtin, or PTX
    word: str = ""  # the builtin's operands are vectors of this type
    options: str = "0, 0, 0"  # and these are its last arguments


# By operand type: the builtin's word, its name's ending, and its depth at 16x16 (half at 32x32).
_MFMA = {
    "f64": ("double", "f64", 4),
    "f32": ("float", "f32", 4),
    "xf32": ("float", "_xf32", 8),
    "f16": ("_Float16", "f16", 16),
    "bf16": ("short", "bf16_1k", 16),
    "i8": ("long", "_i8", 32),
}
_DEEPER_MFMA = {
    "f16": ("_Float16", "_f16", 32),
    "bf16": ("__bf16", "_bf16", 32),
    "i8": ("int", "_i8", 64),
}
_SUMS = {"f64": "f64", "i8": "i32"}
_AMD_FP8 = {"f8": "fp8", "bf8": "bf8"}
_UNIT_SCALE = 127
_MMA_TYPES = {"f8_ocp": "e4m3", "bf8_ocp": "e5m2", "xf32": "tf32", "i8": "s8"}
_MMA_DEPTHS = {"xf32": 8, "f16": 16, "bf16": 16, "i8": 32, "f8_ocp": 32, "bf8_ocp": 32}


def _mfma(
    kind: str, word: str, ending: str, depth: int, family: str = "mfma"
) -> Iterator[Instruction]:
    for size in (16,) if kind == "f64" else (16, 32):
        shape = size, size, depth * 16 // size
        name = f"{family}_{_SUMS.get(kind, 'f32')}_{'x'.join(map(str, shape))}{ending}"
        yield Instruction(shape, f"__builtin_amdgcn_{name}", word)


def _amd_instructions(arch: str, a: str, b: str) -> Iterator[Instruction]:
    newer = arch == "gfx950"
    (format_a, _, flavour_a), (format_b, _, flavour_b) = a.partition("_"), b.partition("_")
    if flavour_a == flavour_b == ("ocp" if newer else "fnuz"):
        yield from _mfma(a, "long", f"_{_AMD_FP8[format_a]}_{_AMD_FP8[format_b]}", 32)
        codes = [list(_AMD_FP8).index(each) for each in (format_a, format_b)]
        options = f"{codes[0]}, {codes[1]}, 0, {_UNIT_SCALE}, 0, {_UNIT_SCALE}"
        if newer:
            for each in _mfma(a, "int", "_f8f6f4", 128, "mfma_scale"):
                yield each._replace(options=options)
    elif a == "xf32" and newer:
        yield from _mfma(a, *_DEEPER_MFMA["bf16"])
    elif a in _MFMA:
        yield from _mfma(a, *_MFMA[a])
        if newer and a in _DEEPER_MFMA:
            yield from _mfma(a, *_DEEPER_MFMA[a])


def _nvidia_instructions(arch: str, a: str, b: str) -> Iterator[Instruction]:
    lacks_fp8 = is_fp8(a) and not _architecture(arch).has_fp8
    if a == "f64":
        yield Instruction((8, 16, 4), '"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64"')
    elif a in _MMA_DEPTHS and b in _MMA_DEPTHS and not lacks_fp8:
        depth, sums = _MMA_DEPTHS[a], "s32" if a == "i8" else "f32"
        types = f"{sums}.{_MMA_TYPES.get(b, b)}.{_MMA_TYPES.get(a, a)}.{sums}"
        yield Instruction((8, 16, depth), f'"mma.sync.aligned.m16n8k{depth}.row.col.{types}"')


@cache
def instructions(arch: str, a: str, b: str) -> tuple[Instruction, ...]:
    """Returns the instructions for these types, the deepest last. Only fp8 types may differ."""
    of_vendor = _amd_instructions if arch.startswith("gfx") else _nvidia_instructions
    return tuple(of_vendor(arch, a, b))
