"""This module generates a kernel's source: constants for its choices, then the fixed source."""

import math
from functools import cache
from importlib import resources

from sweep.core.dtypes import size_of
from sweep.core.fields import SCALES
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import ACTIVATIONS, is_conjugated, kernel_types
from sweep.kernels.geometry import geometry_of, lds_bytes, line_of, stored_along_k
from sweep.kernels.kernel import Kernel
from sweep.kernels.targets import Target

FINISH_THREADS = 128
# Each part uses those before it.
_PARTS = (
    "vendor",
    "types",
    "instruction",
    "tile",
    "work",
    "staging",
    "multiply",
    "epilogue",
    "gemm",
)

Defines = dict[str, int | str]


@cache
def fixed_source() -> str:
    files = [
        resources.files("sweep.runtimes") / "kernels" / "portable.hip",
        *(resources.files("sweep.kernels") / "source" / f"{part}.hip" for part in _PARTS),
    ]
    return "\n".join(file.read_text("utf-8") for file in files)


def _reads_blocks(kernel: Kernel, side: int, size: int, target: Target) -> bool:
    """Returns whether NVIDIA's ldmatrix, which moves aligned lines of 16 bytes, can be used."""
    if target.is_amd or not kernel.on_matrix_cores or kernel.local_read * size != 4:
        return False
    line = line_of(kernel.macro_tile, side, kernel.along_k[side])
    aligned = math.gcd(line * size, kernel.pad[side] * size, kernel.pad_block_bytes[side]) % 16 == 0
    return aligned and bool(kernel.along_k[side] or (size == 2 and kernel.vector[side] == 1))


def _epilogue(problem: Problem) -> Defines:
    return {
        "TYPE_C": problem.c_type,
        "TYPE_D": problem.d_type,
        "TYPE_BIAS": problem.bias_type or problem.d_type,
        "HAS_BETA": problem.reads_c,
        "HAS_BIAS": bool(problem.bias_type),
        "ACTIVATION": ACTIVATIONS.index(problem.activation),
        "ALPHA_VECTOR": SCALES.index("vector" if problem.alpha_vector else "none"),
        **{f"SCALE_{x.upper()}": SCALES.index(getattr(problem, f"scale_{x}")) for x in "abcd"},
    }


def defines(kernel: Kernel, problem: Problem, target: Target) -> Defines:
    arithmetic = kernel_types(problem, target.arch, kernel.on_matrix_cores)
    geometry = geometry_of(
        kernel.macro_tile[:2], kernel.instruction, kernel.work_group, arithmetic.sum
    )
    split = "GLOBAL_SPLIT" if kernel.splits_k else "NO_SPLIT"
    found: Defines = {
        "TYPE_SUM": arithmetic.sum,
        "TYPE_SCALAR": arithmetic.scalar,
        "DEPTH": kernel.macro_tile[2],
        "PER_LANE": geometry.per_lane,
        "LOCAL_SPLIT": kernel.work_group[2],
        "LOCAL_READ": kernel.local_read,
        "STORE_WIDTH": kernel.store,
        "PREFETCH": kernel.prefetch,
        "PREFETCH_LOCAL": kernel.prefetch_local,
        "BUFFERS": kernel.buffers,
        "DIRECT_TO_LDS": kernel.direct_to_lds,
        "LDS_BYTES": lds_bytes(kernel, arithmetic),
        "SPLIT": "STREAM_K" if kernel.stream_k else split,
        "FINISH_THREADS": FINISH_THREADS,
        **_epilogue(problem),
    }
    for side, staged in enumerate(arithmetic.staged):
        own: Defines = {
            "TYPE": problem.types[side],
            "STAGED": staged,
            "CONJUGATE": is_conjugated(problem, side),
            "STORED_ALONG_K": stored_along_k(problem)[side],
            "ALONG_K": kernel.along_k[side],
            "SPREAD": geometry.spread[side],
            "STRIPS": geometry.strips(side),
            "WAVES": geometry.waves[side],
            "VECTOR": kernel.vector[side],
            "GLOBAL_READ": kernel.global_read[side],
            "WAVE_SEPARATE": kernel.wave_separate[side],
            "PAD": kernel.pad[side],
            "PAD_BLOCK": kernel.pad_block_bytes[side] // size_of(staged),
            "SWIZZLE": kernel.swizzle[side],
            "BLOCK_READS": _reads_blocks(kernel, side, size_of(staged), target),
        }
        found |= {f"{name}_{'AB'[side]}": value for name, value in own.items()}
    for instruction in arithmetic.instructions:
        if instruction.shape == kernel.instruction:
            found["INSTRUCTION"] = instruction.name
            if target.is_amd:
                found["INSTRUCTION_WORD"] = instruction.word
                found["INSTRUCTION_OPTIONS"] = instruction.options
                stages_f32 = arithmetic.staged[0] == "f32"
                found["XF32_FROM_BF16"] = stages_f32 and "bf16" in instruction.name
    return {name: int(value) if isinstance(value, bool) else value for name, value in found.items()}


def source(kernel: Kernel, problem: Problem, target: Target) -> str:
    constants = defines(kernel, problem, target)
    lines = [f"#define {name} {value}\n" for name, value in constants.items()]
    return "".join([*lines, "\n", fixed_source()])
