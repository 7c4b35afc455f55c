"""This module holds the built-in Triton GEMM's problems, configs and launch."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib import resources
from typing import Any

from sweep.core.dtypes import is_fp8, why_gpu_lacks
from sweep.core.errors import Unsupported
from sweep.core.fields import BLOCKS, MX
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.core.tensor import ELEMENT_TYPES, Tensor
from sweep.jit.availability import start_triton
from sweep.jit.linear import as_linear
from sweep.jit.program import Config, ConfigSpace, Program, fits_registers
from sweep.jit.recording import current
from sweep.kernels.targets import Target

_SCALE_DEPTH = 128
_REDUCTION_TILE = 16, 128
_LARGEST_SPAN = 2**31 - 1  # the kernel's offsets have 32 bits
_MOST_BATCH = 65535  # along a grid's third axis
_TMA_ALIGNMENT = 16
_WIDE = ("bf16", "f16", "f32")


def _scales(problem: Problem) -> str:
    return "mxfp4" if problem.a_type == "f4" else "block" if problem.blocks else "none"


def _lacks(problem: Problem, target: Target) -> Iterator[str]:
    a, b, modes = problem.a_type, problem.b_type, {problem.scale_a, problem.scale_b}
    if a == b == "f4" and modes == {MX}:
        if target.arch == "gfx942":
            yield "f4 on gfx942"
        is_even = not any(each % 2 for each in (problem.lda, problem.ldb, problem.stride_a))
        if problem.trans_a + problem.trans_b != "TN" or problem.k % 32 or not is_even:
            yield "f4 other than TN, with K a multiple of 32 and even leading dimensions"
    elif not ((is_fp8(a) and is_fp8(b)) or (a == b and a in _WIDE[:2])):
        yield f"{a} times {b}"
    elif problem.blocks and not (is_fp8(a) and modes <= BLOCKS.keys() - {MX}):
        yield "block scales other than fp8's by 128 on both operands, or MXFP4's"
    elif why := why_gpu_lacks(a, target.arch) or why_gpu_lacks(b, target.arch):
        yield f"these types: {why}"
    if problem.d_type not in _WIDE or problem.c_type not in _WIDE or problem.compute_type != "f32":
        yield "outputs other than bf16, f16 and f32, with sums in f32"
    yield from set(problem.features) - {"types of under eight bits", "block scales"}
    for name in ("activation", "scale_c", "scale_d", "sparse"):
        if getattr(problem, name) != "none":
            yield name
    yield from (n for n in ("e_type", "alpha_vector", "permuted_scales") if getattr(problem, n))
    spans = (problem.layout(name).span for name in "abcd")
    if max(spans) > _LARGEST_SPAN or problem.batch > _MOST_BATCH:
        yield "matrices of 2**31 elements, or batches of 2**16"


def _takes_tma(problem: Problem, target: Target) -> bool:
    size = problem.layout("a").element_bytes
    is_aligned = not any(ld * size % _TMA_ALIGNMENT for ld in (problem.lda, problem.ldb))
    is_plain = problem.batch == 1 and problem.trans_a + problem.trans_b == "TN"
    has_tma = not target.is_amd and int(target.arch.removeprefix("sm_")) >= 90
    return has_tma and is_plain and is_aligned and problem.a_type != "f4"


def _is_worthwhile(problem: Problem, target: Target, config: Config) -> bool:
    rows, cols, depth = (config[f"BLOCK_SIZE_{axis}"] for axis in "MNK")
    tiles = -(-problem.n // rows) * -(-problem.m // cols) * problem.batch
    if (split := config["SPLIT_K"]) > 1:
        is_idle = tiles * split <= 4 * target.compute_units and split * depth <= problem.k
        if not is_idle or split * problem.m * problem.n * problem.batch > _LARGEST_SPAN:
            return False
    return (
        fits_registers(problem, target, config)
        and rows < 2 * max(problem.n, 32)
        and (config["GROUP_SIZE_M"] == 1 or problem.n > rows)
        and config.get("matrix_instr_nonkdim", 0) <= min(rows, cols)
    )


class TritonGemm(Program):
    """TritonGemm is the built-in kernel, for bf16, f16, fp8, block-scaled fp8 and MXFP4."""

    def identity(self) -> str:
        return _identity()

    def space(self, problem: Problem, target: Target) -> ConfigSpace:
        if lacking := list(_lacks(problem, target)):
            raise Unsupported(f"the Triton GEMM does not take {'; '.join(lacking)}")
        depths = {"mxfp4": (128, 256, 512), "block": (64, 128)}.get(_scales(problem))
        values: dict[str, Sequence[Any]] = {
            "BLOCK_SIZE_M": (16, 32, 64, 128, 256),
            "BLOCK_SIZE_N": (32, 64, 128, 256),
            "BLOCK_SIZE_K": depths or ((64, 128, 256) if is_fp8(problem.a_type) else (32, 64, 128)),
            "GROUP_SIZE_M": (1, 8),
            "SPLIT_K": (1, 2, 4, 8, 16),
            "num_warps": (4, 8),
            "num_stages": (2, 3) if target.is_amd else (2, 3, 4, 5),
        }
        if target.is_amd:
            values |= {"waves_per_eu": (0, 2), "matrix_instr_nonkdim": (16, 32)}
        if _takes_tma(problem, target):
            values["TMA"] = (0, 1)
        return ConfigSpace(values, partial(_is_worthwhile, problem, target))

    def default(self, problem: Problem, target: Target) -> Config:
        config = {key: values[0] for key, values in self.space(problem, target).values.items()}
        rows = min(max(2 ** (problem.n - 1).bit_length(), 16), 128)
        depth = 128 if problem.layout("a").element_bytes == 1 else 64
        return config | {
            "BLOCK_SIZE_M": rows,
            "BLOCK_SIZE_N": 128 if rows == 128 else 64,
            "BLOCK_SIZE_K": depth,
            "GROUP_SIZE_M": 8 if problem.n > rows else 1,
            "num_warps": 8 if rows == 128 else 4,
            "num_stages": 2 if target.is_amd else 3,
        }

    def launch(self, problem: Problem, operands: Operands, config: Config, target: Target) -> None:
        start_triton()
        from triton.tools.tensor_descriptor import TensorDescriptor

        from sweep.jit.gemm_kernel import add_partials, gemm

        options, scales = dict(config), _scales(problem)
        rows, cols, depth = (config[f"BLOCK_SIZE_{axis}"] for axis in "MNK")
        x, w, y, x_scale, w_scale = as_linear(problem, operands)
        maps = [None, None]
        if options.pop("TMA", 0):
            maps = [
                TensorDescriptor.from_tensor(t[0], [n, depth]) for t, n in ((x, rows), (w, cols))
            ]
        blocks = [each if scales != "none" else None for each in (x_scale, w_scale)]
        factors = [each if scales == "none" else None for each in (x_scale, w_scale)]
        epilogue = (
            *_with_steps(y),
            *_with_steps(operands.c.tensor().mT if problem.beta else None),
            operands.bias and operands.bias.tensor(),
            tuple(
                item for each in factors for item in (each, int(bool(each and each.numel() > 1)))
            ),
            problem.alpha if problem.alpha != 1 else None,
            problem.beta or None,
        )
        partials, split = None, config["SPLIT_K"]
        if split > 1 and (recording := current()):
            partials = recording.empty(
                (problem.batch, split, *y.shape[1:]), ELEMENT_TYPES["float32"]
            )

        def grid(height: int, width: int, shares: int) -> tuple[int, int, int]:
            return -(-problem.n // height) * -(-problem.m // width), shares, problem.batch

        x_block, w_block = (
            BLOCKS[mode].width if mode in BLOCKS else 1
            for mode in (problem.scale_b, problem.scale_a)
        )
        # Hopper adds fp8 products with too few bits for a long K, so the sums leave it in steps.
        is_imprecise = is_fp8(problem.a_type) and target.arch == "sm_90"
        gemm[grid(rows, cols, split)](
            *(*_with_steps(x), *_with_steps(w), *maps),
            *(*_with_steps(blocks[0]), *_with_steps(blocks[1]), partials),
            *(problem.n, problem.m, problem.k, *epilogue),
            SCALES=scales,
            X_BLOCK=x_block,
            W_BLOCK=w_block,
            EVEN_K=problem.k % depth == 0,
            FP8_SUMS=min(depth, _SCALE_DEPTH) if is_imprecise else None,
            **options,
        )
        if partials:
            add_partials[grid(*_REDUCTION_TILE, 1)](
                partials, problem.n, problem.m, *epilogue, split, *_REDUCTION_TILE
            )


@cache
def _identity() -> str:
    files = (resources.files(__package__) / name for name in ("gemm.py", "gemm_kernel.py"))
    source = hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()[:8]
    return f"{source} by Triton {start_triton()}"


def _with_steps(tensor: Tensor | None) -> tuple[Tensor | None, tuple[int, ...] | None]:
    """Returns a tensor and its strides. A lone matrix gets a stride that suits any alignment."""
    if not tensor:
        return None, None
    return tensor, (tensor.strides[0] if tensor.shape[0] > 1 else 0, *tensor.strides[1:])
