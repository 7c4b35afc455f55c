"""aiter's compiled functions, in numpy on the stand-in GPU. They take its arguments, in its order.

They read memory as aiter's kernels do, and use nothing of gemm-sweep's packing.
"""

import ctypes
import math
import os
import traceback
import zlib
from functools import cache, partial
from itertools import count

import ml_dtypes
import numpy as np

HEURISTIC_US = 100
launched = []  # the name and splitK that an application's calls came to
_streams = []  # PyTorch's current one is the last

_FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
_waiting, _tickets = {}, count()


def time_us(name, split):
    if not name:
        return HEURISTIC_US
    return 10 if "wrong" in name else 50 + zlib.crc32(name.encode()) % 8 * 5 + 4 * abs(split - 1)


def _array(tensor, dtype=None):
    name = dtype or str(tensor.dtype).removeprefix("torch.")
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    memory = (ctypes.c_uint8 * (math.prod(tensor.shape) * dtype.itemsize)).from_address(
        tensor.data_ptr()
    )
    return np.frombuffer(memory, dtype).reshape(tuple(tensor.shape))


def unshuffled(weights):
    rows, depth = weights.shape
    return weights.reshape(rows // 16, depth // 16, 16, 16).swapaxes(1, 2).reshape(rows, depth)


def unshuffled_scales(scales):
    rows, blocks = scales.shape
    tiles = scales.reshape(rows // 32, blocks // 8, 4, 16, 2, 2)
    return tiles.transpose(0, 5, 3, 1, 4, 2).reshape(rows, blocks)


def _rowwise(x, w, x_scale, w_scale, shuffled=False, scale_type=None):
    w = unshuffled(_array(w)) if shuffled else _array(w)
    x_scale, w_scale = (
        _array(t, scale_type).astype("f4").reshape(-1, 1) for t in (x_scale, w_scale)
    )
    return _array(x).astype("f4") * x_scale, w.astype("f4") * w_scale


def _blockwise(x, w, x_scale, w_scale, shuffled=False):
    w, x_scale = _array(w), _array(x_scale)
    if shuffled:
        w, x_scale = unshuffled(w), x_scale.reshape(x_scale.shape[::-1]).T
    w_scale = _array(w_scale).repeat(128, 0).repeat(128, 1)[: len(w)]
    return _array(x).astype("f4") * x_scale.repeat(128, 1), w.astype("f4") * w_scale


def _mxfp4(x, w, x_scale, w_scale):
    def values(pairs, scales):
        assert scales.shape[0] % 256 == 0
        codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(len(pairs), -1)
        exponents = unshuffled_scales(_array(scales, "uint8")).astype(int).repeat(32, 1)
        return np.ldexp(_FP4[codes], exponents[: len(codes), : codes.shape[1]] - 127)

    return values(_array(x, "uint8"), x_scale), values(unshuffled(_array(w, "uint8")), w_scale)


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
def _run(ticket):
    try:
        return _waiting.pop(ticket)()
    except Exception:
        traceback.print_exc()
        os.abort()


@cache
def _hip():
    return ctypes.CDLL(f"{os.environ['ROCM_PATH']}/lib/libamdhip64.so")


def _enqueue(work):
    _waiting[ticket := next(_tickets)] = work
    status = _hip().standinEnqueue(ctypes.c_void_p(_streams[-1]), _run, ctypes.c_int64(ticket))
    assert not status, status


set_stream = _streams.append


def copy(target, source):
    def work():
        _array(target)[...] = _array(source)
        return 2000

    _enqueue(work)


def _launch(decode, x, w, x_scale, w_scale, out, name, split):
    if "refusing" in name:
        raise RuntimeError("This GEMM is not supported!")
    if "uncompiled" in name:
        raise RuntimeError("[aiter] build [module] under /build failed !!!!!!")
    assert str(out.dtype) == "torch.bfloat16" and x.dtype == w.dtype
    assert decode is not _mxfp4 or out.shape[0] % 32 == 0

    def work():
        rows, weights = decode(x, w, x_scale, w_scale)
        depth = rows.shape[1] // 2 if "wrong" in name else None
        result = _array(out)
        result[...] = 7  # the rows that pad it too
        result[: len(rows)] = rows[:, :depth] @ weights[:, :depth].T
        return time_us(name, split) * 1000

    _enqueue(work)
    launched[:] = [(name, split)]
    return out


def _listed(launcher):
    from sweep.servers.aiter_catalog import Catalog
    from sweep.servers.aiter_tables import TABLES

    for table in TABLES:
        for kernel in Catalog().kernels(table, os.environ["STANDIN_ARCH"]).values():
            if table.lists[kernel.backend].launcher == launcher:
                yield from ((id, kernel.name) for id in kernel.ids)


def _tuning(launcher, decode):
    names = cache(lambda: dict(_listed(launcher)))

    def tune(XQ, WQ, x_scale, w_scale, Out, kernelId=0, splitK=0, preshuffleB=None):
        return _launch(decode, XQ, WQ, x_scale, w_scale, Out, names()[kernelId], splitK)

    return tune


def _a8w8_as_tuned(x, w, x_scale, w_scale):
    scale_type = "bfloat16" if str(x.dtype) == "torch.int8" else "float32"
    return _rowwise(x, w, x_scale, w_scale, scale_type=scale_type)


_rowwise_shuffled = partial(_rowwise, shuffled=True)
_blockwise_shuffled = partial(_blockwise, shuffled=True)
TUNING = {
    launcher: _tuning(launcher, decode)
    for launcher, decode in {
        "gemm_a8w8_tune": _a8w8_as_tuned,
        "gemm_a8w8_bpreshuffle_tune": _rowwise_shuffled,
        "gemm_a8w8_bpreshuffle_cktile_tune": _rowwise_shuffled,
        "gemm_a8w8_blockscale_tune": _blockwise,
        "gemm_a8w8_blockscale_cktile_tune": _blockwise,
        "gemm_a8w8_blockscale_bpreshuffle_tune": _blockwise_shuffled,
        "gemm_a8w8_blockscale_bpreshuffle_cktile_tune": _blockwise_shuffled,
        "gemm_a4w4_blockscale_tune": _mxfp4,
    }.items()
}


def gemm_a8w8_ck(XQ, WQ, x_scale, w_scale, Out, bias=None, splitK=0):
    return _launch(_rowwise, XQ, WQ, x_scale, w_scale, Out, "", splitK)


def gemm_a8w8_bpreshuffle_ck(XQ, WQ, x_scale, w_scale, Out, splitK=0):
    return _launch(_rowwise_shuffled, XQ, WQ, x_scale, w_scale, Out, "", splitK)


def gemm_a8w8_blockscale_ck(XQ, WQ, x_scale, w_scale, Out, splitK=0, kernelName=""):
    return _launch(_blockwise, XQ, WQ, x_scale, w_scale, Out, kernelName, splitK)


def gemm_a8w8_blockscale_cktile(XQ, WQ, x_scale, w_scale, Out, isBpreshuffled, splitK, kernelName):
    return gemm_a8w8_blockscale_ck(XQ, WQ, x_scale, w_scale, Out, splitK, kernelName)


def gemm_a8w8_blockscale_bpreshuffle_ck(XQ, WQ, x_scale, w_scale, Out, kernelName=""):
    return _launch(_blockwise_shuffled, XQ, WQ, x_scale, w_scale, Out, kernelName, 0)


def gemm_a8w8_blockscale_bpreshuffle_cktile(XQ, WQ, x_scale, w_scale, Out, shuffled, kernelName):
    return gemm_a8w8_blockscale_bpreshuffle_ck(XQ, WQ, x_scale, w_scale, Out, kernelName)


def gemm_a4w4_blockscale(XQ, WQ, x_scale, w_scale, Out, splitK=0, kernelName=""):
    return _launch(_mxfp4, XQ, WQ, x_scale, w_scale, Out, kernelName, splitK)


def gemm_a8w8_asm(
    XQ, WQ, x_scale, w_scale, Out, kernelName="", bias=None, bpreshuffle=True, splitK=1
):
    assert tuple(bias.shape) == (1, WQ.shape[0]) and not _array(bias).any() and splitK > 0
    return _launch(_rowwise_shuffled, XQ, WQ, x_scale, w_scale, Out, kernelName or "", splitK)


def gemm_a8w8_blockscale_bpreshuffle_asm(
    A, B, out, A_scale, B_scale, bias=None, splitK=1, kernelName="", *others
):
    assert splitK > 0
    return _launch(_blockwise_shuffled, A, B, A_scale, B_scale, out, kernelName, splitK)


def gemm_a4w4_asm(
    A,
    B,
    A_scale,
    B_scale,
    out,
    kernelName="",
    bias=None,
    alpha=1,
    beta=0,
    bpreshuffle=1,
    log2_k_split=0,
):
    return _launch(_mxfp4, A, B, A_scale, B_scale, out, kernelName or "", log2_k_split)


gemm_a8w8_bpreshuffle_cktile = gemm_a8w8_bpreshuffle_ck
