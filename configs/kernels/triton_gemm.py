"""A Triton kernel to race.

sweep run --size 1024x1024x1024 --dtype f16 --kernel configs/kernels/triton_gemm.py
"""

import triton
import triton.language as tl

import sweep


@triton.jit
def tiled(a, b, d, m, n, k, steps, TILE_M: tl.constexpr, TILE_N: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)[:, None]
    cols = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)[None, :]
    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, k, DEPTH):
        ks = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * steps[0] + ks[None, :] * steps[1], rows < m, 0.0)
        right = tl.load(b + ks[:, None] * steps[2] + cols * steps[3], cols < n, 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(d + rows * steps[4] + cols * steps[5], sums, (rows < m) & (cols < n))


@sweep.kernel(
    {"TILE_M": [64, 128], "TILE_N": [64, 128, 256], "DEPTH": [32, 64], "num_warps": [4, 8]},
    constraint=lambda k, DEPTH: k % DEPTH == 0,
    accepts=lambda problem: problem.a_type in ("f16", "bf16"),
)
def my_triton(a, b, d, m, n, k, **config):
    grid = triton.cdiv(m, config["TILE_M"]), triton.cdiv(n, config["TILE_N"])
    tiled[grid](a, b, d, m, n, k, (*a.stride(), *b.stride(), *d.stride()), **config)
