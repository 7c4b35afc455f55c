"""This module describes the CSV tables that choose among aiter's CK, CK-Tile and assembly GEMMs.

Their sizes are row-major: aiter's M is our n, and its N is our m.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from sweep.core.packing import round_up
from sweep.core.problem import Problem
from sweep.servers.layers import BLOCK_FP8, FP8_BY_ROW, MXFP4, layer, precision_of

CK, CK_TILE, ASSEMBLY = "ck", "cktile", "asm"  # as the column libtype has them
WEIGHT_TYPES = {  # as the column q_dtype_w has them
    "i8": "torch.int8",
    "f8_fnuz": "torch.float8_e4m3fnuz",
    "f8_ocp": "torch.float8_e4m3fn",
}
_RESULT_COLUMNS = "kernelId", "splitK", "us", "kernelName", "tflops", "bw", "errRatio"


class KernelList(NamedTuple):
    """A KernelList is where aiter lists one backend's kernels, and what launches any of them."""

    path: str  # of a Python file under csrc, or of a CSV file under hsa/<arch>
    variable: str  # the dictionary in a Python file
    launcher: str  # a function of the package
    splits: bool = True  # the table's splitK reaches the kernel
    goes_by_id: bool = False  # the table's kernelId chooses the kernel, and not its kernelName


@dataclass(frozen=True, eq=False)
class Table:
    """A Table is one of aiter's tables of tuned GEMMs."""

    name: str
    variable: str  # of the environment
    function: str  # the one that applications call, which looks the table up
    lists: Mapping[str, KernelList]  # by backend
    other_backends: tuple[str, ...] = ()  # that a row may name, and that we do not race
    is_typed: bool = False  # it has the column q_dtype_w
    has_libtype: bool = True
    is_shuffled: bool = False  # its kernels read swizzled weights

    @property
    def file_name(self) -> str:
        return f"{self.name}_tuned_gemm.csv"

    @property
    def columns(self) -> tuple[str, ...]:
        weights = ("q_dtype_w",) if self.is_typed else ()
        libtype = ("libtype",) if self.has_libtype else ()
        return "gfx", "cu_num", "M", "N", "K", *weights, *libtype, *_RESULT_COLUMNS


_BLOCK_SCALE_TILES = (
    "ck_gemm_a8w8_blockscale/gemm_a8w8_blockscale_cktile_instance.py",
    "candidate_kernels_cktile_dict",
)
A8W8 = Table(
    "a8w8",
    "AITER_CONFIG_GEMM_A8W8",
    "gemm_a8w8",
    {
        CK: KernelList(
            "ck_gemm_a8w8/gemm_a8w8_common.py", "kernels_list", "gemm_a8w8_tune", goes_by_id=True
        )
    },
    is_typed=True,
    has_libtype=False,
)
A8W8_SHUFFLED = Table(
    "a8w8_bpreshuffle",
    "AITER_CONFIG_GEMM_A8W8_BPRESHUFFLE",
    "gemm_a8w8_bpreshuffle",
    {
        CK: KernelList(
            "ck_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle_common.py",
            "kernels_list",
            "gemm_a8w8_bpreshuffle_tune",
            goes_by_id=True,
        ),
        CK_TILE: KernelList(
            "cktile_gemm_a8w8_bpreshuffle/gemm_a8w8_bpreshuffle_cktile_common.py",
            "kernels_list",
            "gemm_a8w8_bpreshuffle_cktile_tune",
        ),
        ASSEMBLY: KernelList("i8gemm/i8gemm_bf16_perTokenI8.csv", "", "gemm_a8w8_asm"),
    },
    other_backends=("flydsl",),
    is_typed=True,
    is_shuffled=True,
)
BLOCK_SCALE = Table(
    "a8w8_blockscale",
    "AITER_CONFIG_GEMM_A8W8_BLOCKSCALE",
    "gemm_a8w8_blockscale",
    {
        CK: KernelList(
            "ck_gemm_a8w8_blockscale/gemm_a8w8_blockscale_instance.py",
            "candidate_kernels_dict",
            "gemm_a8w8_blockscale_tune",
        ),
        CK_TILE: KernelList(*_BLOCK_SCALE_TILES, "gemm_a8w8_blockscale_cktile_tune"),
    },
)
BLOCK_SCALE_SHUFFLED = Table(
    "a8w8_blockscale_bpreshuffle",
    "AITER_CONFIG_GEMM_A8W8_BLOCKSCALE_BPRESHUFFLE",
    "gemm_a8w8_blockscale_bpreshuffle",
    {
        CK: KernelList(
            "ck_gemm_a8w8_blockscale_bpreshuffle/gemm_a8w8_blockscale_bpreshuffle_common.py",
            "kernels_list",
            "gemm_a8w8_blockscale_bpreshuffle_tune",
            splits=False,
        ),
        CK_TILE: KernelList(
            *_BLOCK_SCALE_TILES, "gemm_a8w8_blockscale_bpreshuffle_cktile_tune", splits=False
        ),
        ASSEMBLY: KernelList(
            "fp8gemm_blockscale/fp8gemm_bf16_blockscale.csv",
            "",
            "gemm_a8w8_blockscale_bpreshuffle_asm",
        ),
    },
    other_backends=("flydsl", "opus", "triton"),
    is_shuffled=True,
)
A4W4 = Table(
    "a4w4_blockscale",
    "AITER_CONFIG_GEMM_A4W4",
    "gemm_a4w4",
    {
        CK: KernelList(
            "ck_gemm_a4w4_blockscale/gemm_a4w4_blockscale_common.py",
            "kernels_list",
            "gemm_a4w4_blockscale_tune",
        ),
        ASSEMBLY: KernelList("f4gemm/f4gemm_bf16_per1x32Fp4.csv", "", "gemm_a4w4_asm"),
    },
    has_libtype=False,
    is_shuffled=True,
)
TABLES = A8W8, A8W8_SHUFFLED, BLOCK_SCALE, BLOCK_SCALE_SHUFFLED, A4W4


def table_for(problem: Problem) -> Table | None:
    """Returns the table that holds a problem: a packed linear layer with a bf16 output."""
    if problem.scale_a == "none" or problem.experts or problem.members:
        return None
    if problem.d_type != "bf16" or problem.lda != problem.k:
        return None
    plain = replace(problem, swizzle_a=False, permuted_scales=False)
    # aiter sums int8 as integers, and scales the sums in f32. Either name may stand for that.
    precision = precision_of(replace(plain, compute_type="i32") if plain.a_type == "i8" else plain)
    if precision == MXFP4:
        return A4W4
    if precision == BLOCK_FP8:
        return BLOCK_SCALE_SHUFFLED if problem.swizzle_a else BLOCK_SCALE
    if precision in (FP8_BY_ROW, FP8_BY_ROW._replace(dtype="i8")):
        return A8W8_SHUFFLED if problem.swizzle_a else A8W8
    return None


def problem_of(table: Table, tokens: int, features: int, depth: int, dtype: str = "f8") -> Problem:
    """Returns the problem of a row. `dtype` counts only where the table has a column for it."""
    if table is A4W4:
        return layer(features, tokens, depth, MXFP4)
    precision = FP8_BY_ROW._replace(dtype=dtype) if table.is_typed else BLOCK_FP8
    return layer(
        features, tokens, depth, precision, swizzle_a=table.is_shuffled, compute_type="f32"
    )


def _power_of_two(tokens: int) -> int:
    return 1 << (tokens - 1).bit_length()


def rounded_tokens(tokens: int, features: int) -> tuple[int, int]:
    """Returns the counts whose rows aiter tries, in turn, for a count that has no row."""
    step = 16 if tokens <= 256 else 32 if tokens <= 1024 else 64 if tokens <= 4096 else 128
    coarse = 8192 if tokens > 8192 and features > 4096 else _power_of_two(tokens)
    return round_up(tokens, step), coarse


def compiled_a8w8_tokens(tokens: int) -> int:
    """Returns the count that A8W8's compiled lookup falls back on, unlike the one in Python."""
    if 1 < tokens <= 16:
        return 16
    return _power_of_two(tokens) if tokens <= 16384 else max(tokens, 20480)
