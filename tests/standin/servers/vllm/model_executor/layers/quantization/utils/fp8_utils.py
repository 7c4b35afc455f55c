import json
from pathlib import Path

import compiled_extension  # noqa: F401 (it is absent)
import torch
from vllm.platforms import current_platform
from vllm.triton_utils import tl, triton


@triton.jit
def _kernel(
    x,
    w,
    y,
    x_scale,
    w_scale,
    M,
    N,
    K,
    BLOCK_SIZE_M: tl.constexpr,
    BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr,
    GROUP_SIZE_M: tl.constexpr,
):
    rows = tl.program_id(0) * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)[:, None]
    cols = tl.program_id(1) * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)[None, :]
    sums = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), tl.float32)
    for start in range(0, K, BLOCK_SIZE_K):
        ks = start + tl.arange(0, BLOCK_SIZE_K)
        product = tl.dot(tl.load(x + rows % M * K + ks), tl.load(w + cols % N * K + ks[:, None]))
        product *= tl.load(x_scale + (rows % M * K + start) // 128)
        sums += product * tl.load(w_scale + (cols % N // 128 * K + start) // 128)
    tl.store(y + rows * N + cols, sums, (rows < M) & (cols < N))


def get_w8a8_block_fp8_configs(N, K, block_n, block_k):
    device = current_platform.get_device_name()
    name = f"N={N},K={K},device_name={device},dtype=fp8_w8a8,block_shape=[{block_n},{block_k}].json"
    path = Path(__file__).with_name("configs") / name
    return {int(k): v for k, v in json.loads(path.read_text()).items()} if path.exists() else None


def w8a8_triton_block_scaled_mm(A, B, As, Bs, block_size, output_dtype=torch.float16):
    (M, K), N = A.shape, B.shape[0]
    config = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 16, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 32}
    if shipped := get_w8a8_block_fp8_configs(N, K, *block_size):
        config = shipped[min(shipped, key=lambda tokens: abs(tokens - M))]
    C = A.new_empty((M, N), dtype=output_dtype)
    grid = triton.cdiv(M, config["BLOCK_SIZE_M"]), triton.cdiv(N, config["BLOCK_SIZE_N"])
    _kernel[grid](A, B, C, As, Bs, M, N, K, **config)
    return C
