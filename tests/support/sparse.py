"""Sparse problems, and a look at what the engine made of them."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from sweep.core.operands import Matrix, Span
from sweep.core.problem import Problem
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.footprint import Footprint

TN = {"trans_a": "T"}


def sparse(dtype="f16", size=(32, 48, 64), into=None, **fields):
    outputs = {"c_type": into, "d_type": into} if into else {}
    return Problem.create(*size, dtype, **{"sparse": "a"} | outputs | fields)


# Ties abound in the narrow types. Some sizes leave a short last strip.
TO_PRUNE = [
    sparse("f16", (5, 3, 16), lda=7, batch=2),
    sparse("i8", (5, 3, 22), **TN, lda=23, batch=3, stride_a=0),
    sparse("f8_ocp", (3, 6, 19), "f32", sparse="b", batch=2),
    sparse("bf8_fnuz", (3, 6, 12), "f32", sparse="b", trans_b="T", ldb=9),
]


def _along_k(runtime, problem, keep_dense):
    filled = problem.for_arch(runtime.device.arch)
    if keep_dense:
        filled = replace(filled, sparse="none")
    with closing(Buffers(runtime, filled, Footprint(filled, 0, False), 2, seed=0)) as buffers:
        address, layout = getattr(buffers.operands(1), problem.sparse)[:2]
        stored = runtime.read(Span(address, layout.span_bytes))
    values = Matrix(stored.ctypes.data, layout).array().astype(float)
    k_is_last = problem.trans_a == "N" if problem.sparse == "a" else problem.trans_b != "N"
    return (values if k_is_last else values.mT).reshape(-1, problem.k)


def assert_pruned_in_strips(runtime, problem):
    expected = _along_k(runtime, problem, keep_dense=True)
    for line in expected:
        for start in range(0, problem.k, 4):
            strip = line[start : start + 4]
            strip[sorted(range(len(strip)), key=lambda at: -abs(strip[at]))[2:]] = 0
    assert expected.any()
    np.testing.assert_array_equal(_along_k(runtime, problem, keep_dense=False), expected)


def small_rows(workload):
    return [problem for problem in workload.entries if max(problem.m, problem.n, problem.k) <= 64]
