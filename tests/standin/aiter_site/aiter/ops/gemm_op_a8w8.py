"""The 8-bit functions that an application calls. Each allocates its output."""

from functools import partial

import torch

from tests.standin import aiter_kernels as compiled


def _untuned(kernel, x, w, x_scale, w_scale, *more):
    out = torch.empty(x.shape[0], w.shape[0], dtype=torch.dtype("bfloat16", 2), device=x.device)
    return kernel(x, w, x_scale, w_scale, out, *more)


gemm_a8w8 = partial(_untuned, compiled.gemm_a8w8_ck)
gemm_a8w8_bpreshuffle = partial(_untuned, compiled.gemm_a8w8_bpreshuffle_ck)
gemm_a8w8_blockscale = partial(_untuned, compiled.gemm_a8w8_blockscale_ck)
gemm_a8w8_blockscale_bpreshuffle = partial(_untuned, compiled.gemm_a8w8_blockscale_bpreshuffle_ck)


def gemm_a8w8_ASM(x, w, x_scale, w_scale, bias):
    return _untuned(compiled.gemm_a8w8_asm, x, w, x_scale, w_scale, "", bias)
