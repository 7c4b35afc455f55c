"""A small package in aiter's form, with no lookup. tests/servers/real has the real one."""

import os
from types import SimpleNamespace

import torch

from tests.standin import aiter_kernels
from tests.standin.aiter_kernels import (  # noqa: F401
    gemm_a4w4_asm,
    gemm_a8w8_asm,
    gemm_a8w8_blockscale_bpreshuffle_asm,
)

from .ops.gemm_op_a4w4 import *  # noqa: F403
from .ops.gemm_op_a8w8 import *  # noqa: F403

globals().update(aiter_kernels.TUNING)
_FP8 = "float8_e4m3fnuz" if os.environ["STANDIN_ARCH"] == "gfx942" else "float8_e4m3fn"
dtypes = SimpleNamespace(
    fp8=torch.dtype(_FP8, 1),
    i8=torch.dtype("int8", 1),
    fp4x2=torch.dtype("float4_e2m1fn_x2", 1),
    fp8_e8m0=torch.dtype("float8_e8m0fnu", 1),
    bf16=torch.dtype("bfloat16", 2),
    fp32=torch.dtype("float32", 4),
)
