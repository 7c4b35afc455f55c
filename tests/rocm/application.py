"""An application that calls the real libraries as a framework does, with no code of gemm-sweep.

    application.py hipblaslt|rocblas CALLS

CALLS is a JSON list of keyword arguments. For each, a line on standard output begins with
`launched` and names the first kernel that the library launched.
"""

import ctypes
import json
import os
import sys
from ctypes import byref, c_float, c_int32, c_int64, c_size_t, c_void_p

A, B, C, D, BIAS, WORKSPACE = (c_void_p(number << 32) for number in range(1, 7))
WORKSPACE_BYTES = c_size_t(2**27)
OPERATIONS = {"N": 111, "T": 112}


def library(name):
    return ctypes.CDLL(f"{os.environ['ROCM_PATH']}/lib/lib{name}.so")


def succeed(status):
    assert status == 0, status


def created(function, *arguments):
    succeed(function(byref(made := c_void_p()), *arguments))
    return made


def set_attribute(function, target, attribute, value):
    succeed(function(target, attribute, byref(value), c_size_t(ctypes.sizeof(value))))


def stored_shapes(m, n, k, trans):
    return (m, k) if trans[0] == "N" else (k, m), (k, n) if trans[1] == "N" else (n, k), (m, n)


def hipblaslt(lt, handle, m, n, k, dtype, trans="NN", batch=1, beta=0, bias=False, padding=0):
    code = {"f32": 0, "f16": 2, "bf16": 14}[dtype]
    descriptor = created(lt.hipblasLtMatmulDescCreate, 2, 0)
    settings = {0: c_int32(OPERATIONS[trans[0]]), 1: c_int32(OPERATIONS[trans[1]])}
    if bias:
        settings |= {2: c_int32(4), 3: BIAS, 4: c_int32(code)}
    for attribute, value in settings.items():
        set_attribute(lt.hipblasLtMatmulDescSetAttribute, descriptor, attribute, value)
    layouts = []
    for rows, cols in stored_shapes(m, n, k, trans):
        sizes = map(c_int64, (rows, cols, rows + padding))
        layouts.append(layout := created(lt.hipblasLtMatrixLayoutCreate, code, *sizes))
        for attribute, value in enumerate([c_int32(batch), c_int64((rows + padding) * cols)]):
            set_attribute(lt.hipblasLtMatrixLayoutSetAttribute, layout, attribute, value)
    a, b, d = layouts
    preference = created(lt.hipblasLtMatmulPreferenceCreate)
    set_attribute(lt.hipblasLtMatmulPreferenceSetAttribute, preference, 1, WORKSPACE_BYTES)
    # With an override file, the library reads the count first, and one result past the end.
    results, found = ctypes.create_string_buffer(4 * 56), c_int32(0)
    query = lt.hipblasLtMatmulAlgoGetHeuristic
    succeed(query(handle, descriptor, a, b, d, d, preference, 1, results, byref(found)))
    assert found.value == 1
    status = lt.hipblasLtMatmul(
        handle, descriptor, byref(c_float(1)), A, a, B, b, byref(c_float(beta)),
        C if beta else D, d, D, d, results, WORKSPACE, WORKSPACE_BYTES, None,
    )  # fmt: skip
    succeed(status)


def rocblas(blas, handle, m, n, k, dtype, trans="NN", batch=1, beta=0, padding=0, typed=False):
    """`typed` calls sgemm, and not gemm_ex."""
    code = {"f16": 150, "f32": 151, "bf16": 168}[dtype]
    head = handle, OPERATIONS[trans[0]], OPERATIONS[trans[1]], m, n, k, byref(c_float(1))
    shapes = stored_shapes(m, n, k, trans)
    if typed:
        lda, ldb, ldc = (rows + padding for rows, _ in shapes)
        succeed(blas.rocblas_sgemm(*head, A, lda, B, ldb, byref(c_float(beta)), D, ldc))
        return
    a, b, d = ([code, rows + padding, c_int64((rows + padding) * cols)] for rows, cols in shapes)
    function, tail = blas.rocblas_gemm_strided_batched_ex, [batch, 151, 0, 0, 0]
    if batch == 1:
        function, tail, a, b, d = blas.rocblas_gemm_ex, tail[1:], a[:2], b[:2], d[:2]
    succeed(function(*head, A, *a, B, *b, byref(c_float(beta)), C if beta else D, *d, D, *d, *tail))


def main(name, calls):
    hip, blas = library("amdhip64"), library(name)
    hip.take_recording.restype = ctypes.c_char_p
    handle = created(blas.hipblasLtCreate if name == "hipblaslt" else blas.rocblas_create_handle)
    if name == "rocblas":
        succeed(blas.rocblas_set_workspace(handle, WORKSPACE, WORKSPACE_BYTES))
    for call in json.loads(calls):
        hip.take_recording()
        {"hipblaslt": hipblaslt, "rocblas": rocblas}[name](blas, handle, **call)
        kernels = [word for word in hip.take_recording().decode().split() if "_MT" in word]
        ctypes.CDLL(None).fflush(None)  # the libraries print too
        print("launched", *kernels[:1], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
