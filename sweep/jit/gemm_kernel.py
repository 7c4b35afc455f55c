"""This module is the built-in Triton GEMM: y = alpha * x @ w.T + beta * c + bias, row-major."""

import triton
import triton.language as tl


@triton.jit
def _tile_of(program, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, GROUP_M: tl.constexpr):
    """Walks down groups of rows, so that workgroups which run together share inputs in L2."""
    per_group = GROUP_M * tl.cdiv(N, BLOCK_N)
    first = program // per_group * GROUP_M
    height = tl.minimum(tl.cdiv(M, BLOCK_M) - first, GROUP_M)
    return first + program % per_group % height, program % per_group // height


@triton.jit
def _finish(sums, rows, cols, batch, M, N, y, y_steps, c, c_steps, bias, factors, alpha, beta):
    """Applies the epilogue, and stores a tile. `factors` holds x's and w's scales, with steps."""
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    if factors[0] is not None:
        sums *= tl.load(factors[0] + rows * factors[1], rows < M)[:, None]
    if factors[2] is not None:
        sums *= tl.load(factors[2] + cols * factors[3], cols < N)[None, :]
    if alpha is not None:
        sums *= alpha
    if beta is not None:
        old = tl.load(c + batch * c_steps[0] + rows[:, None] * c_steps[1] + cols[None, :], inside)
        sums += beta * old.to(tl.float32)
    if bias is not None:
        sums += tl.load(bias + cols, cols < N).to(tl.float32)[None, :]
    y += batch * y_steps[0] + rows[:, None] * y_steps[1] + cols[None, :]
    tl.store(y, sums.to(y.dtype.element_ty), inside)


# fmt: off
@triton.jit
def gemm(
    x, x_steps, w, w_steps, x_map, w_map, x_scale, x_scale_steps, w_scale, w_scale_steps, partials,
    M, N, K, y, y_steps, c, c_steps, bias, factors, alpha, beta,
    SCALES: tl.constexpr, X_BLOCK: tl.constexpr, W_BLOCK: tl.constexpr, EVEN_K: tl.constexpr,
    FP8_SUMS: tl.constexpr, BLOCK_SIZE_M: tl.constexpr, BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr, GROUP_SIZE_M: tl.constexpr, SPLIT_K: tl.constexpr,
):
    """Steps are strides along the batch, the rows and K. X_BLOCK rows of x share a block scale."""
    tile_m, tile_n = _tile_of(tl.program_id(0), M, N, BLOCK_SIZE_M, BLOCK_SIZE_N, GROUP_SIZE_M)
    share, batch = tl.program_id(1), tl.program_id(2)
    rows = tile_m * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)
    cols = tile_n * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)
    # Beyond an edge, the loads wrap around and need no mask. Those sums are not stored.
    x_rows, w_rows = rows % M, cols % N
    PER_BYTE: tl.constexpr = 2 if SCALES == "mxfp4" else 1
    DEPTH: tl.constexpr = BLOCK_SIZE_K // PER_BYTE
    depths = share * DEPTH + tl.arange(0, DEPTH)
    x += batch * x_steps[0] + x_rows[:, None] * x_steps[1] + depths[None, :] * x_steps[2]
    w += batch * w_steps[0] + w_rows[None, :] * w_steps[1] + depths[:, None] * w_steps[2]
    if SCALES != "none":
        x_scale += batch * x_scale_steps[0] + x_rows // X_BLOCK * x_scale_steps[1]
        w_scale += batch * w_scale_steps[0] + w_rows // W_BLOCK * w_scale_steps[1]

    sums = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), tl.float32)
    for k in range(share * BLOCK_SIZE_K, K, SPLIT_K * BLOCK_SIZE_K):
        if x_map is not None:
            left = x_map.load([tile_m * BLOCK_SIZE_M, k])
            right = w_map.load([tile_n * BLOCK_SIZE_N, k]).T
        elif EVEN_K:
            left, right = tl.load(x), tl.load(w)
        else:
            in_k = tl.arange(0, DEPTH) < (K - k) // PER_BYTE
            left, right = tl.load(x, in_k[None, :], 0.0), tl.load(w, in_k[:, None], 0.0)
        if SCALES == "mxfp4":
            blocks = k // 32 + tl.arange(0, BLOCK_SIZE_K // 32)[None, :]
            if EVEN_K:
                x_powers = tl.load(x_scale[:, None] + blocks)
                w_powers = tl.load(w_scale[:, None] + blocks)
            else:
                x_powers = tl.load(x_scale[:, None] + blocks, blocks < K // 32, 127)
                w_powers = tl.load(w_scale[:, None] + blocks, blocks < K // 32, 127)
            sums = tl.dot_scaled(left, x_powers, "e2m1", right, w_powers, "e2m1", sums)
        elif SCALES == "block":
            x_factor = tl.load(x_scale + k // 128 * x_scale_steps[2])
            w_factor = tl.load(w_scale + k // 128 * w_scale_steps[2])
            sums += tl.dot(left, right) * x_factor[:, None] * w_factor[None, :]
        else:
            sums = tl.dot(left, right, sums, max_num_imprecise_acc=FP8_SUMS)
        x += SPLIT_K * DEPTH * x_steps[2]
        w += SPLIT_K * DEPTH * w_steps[2]

    if SPLIT_K == 1:
        _finish(sums, rows, cols, batch, M, N, y, y_steps, c, c_steps, bias, factors, alpha, beta)
    else:
        partials += ((batch * SPLIT_K + share) * M + rows[:, None]) * N + cols[None, :]
        tl.store(partials, sums, (rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def add_partials(
    partials, M, N, y, y_steps, c, c_steps, bias, factors, alpha, beta,
    SPLIT_K: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr,
):
    tile_m, tile_n = _tile_of(tl.program_id(0), M, N, ROWS, COLS, 1)
    batch = tl.program_id(2)
    rows, cols = tile_m * ROWS + tl.arange(0, ROWS), tile_n * COLS + tl.arange(0, COLS)
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    sums = tl.zeros((ROWS, COLS), tl.float32)
    for share in tl.static_range(SPLIT_K):
        offsets = ((batch * SPLIT_K + share) * M + rows[:, None]) * N + cols[None, :]
        sums += tl.load(partials + offsets, inside, 0.0)
    _finish(sums, rows, cols, batch, M, N, y, y_steps, c, c_steps, bias, factors, alpha, beta)
# fmt: on
