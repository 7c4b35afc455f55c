"""The 4-bit function that an application calls. It pads its output's rows."""

import torch

from tests.standin import aiter_kernels as compiled


def gemm_a4w4(x, w, x_scale, w_scale):
    rows = -(-x.shape[0] // 32) * 32
    out = torch.empty(rows, w.shape[0], dtype=torch.dtype("bfloat16", 2), device=x.device)
    return compiled.gemm_a4w4_asm(x, w, x_scale, w_scale, out)
