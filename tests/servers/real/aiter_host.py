"""Imports aiter's own Python on the stand-in GPU. Only what it would compile is replaced."""

import ctypes
import inspect
import os
import subprocess
import sys
import tempfile
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from tests.standin import aiter_kernels
from tests.standin.child import hip_runtime
from tests.support.command import write_program

SITE = Path(os.environ["SWEEP_SERVERS"])


@cache
def _get_padded_m():
    with tempfile.TemporaryDirectory() as folder:
        source, library = SITE / "csrc/py_itfs_cu/gemm_common.cu", f"{folder}/common.so"
        subprocess.run(["g++", "-shared", "-fPIC", "-x", "c++", source, "-o", library], check=True)
        return ctypes.CDLL(library).getPaddedM


def _compile_ops(*_, **__):
    """Binds each call to aiter's own declaration, and passes it on in that order."""

    def decorate(declared):
        @wraps(declared)
        def call(*args, **keywords):
            bound = inspect.signature(declared).bind(*args, **keywords)
            bound.apply_defaults()
            name = declared.__name__.removeprefix("_")
            if name == "get_padded_m":
                return _get_padded_m()(*bound.args)
            return (aiter_kernels.TUNING.get(name) or getattr(aiter_kernels, name))(*bound.args)

        return call

    return decorate


@cache
def start():
    """Returns the package, for the body of a test that is `on_standin`."""
    import torch

    def from_dlpack(tensor):
        memory = (ctypes.c_uint8 * tensor.shape[0]).from_address(tensor.address)
        return torch.frombuffer(memory, dtype=torch.uint8)

    device = hip_runtime().device

    def copy_after_queued_work(target, source, copy=torch.Tensor.copy_):
        hip_runtime().synchronize()
        return copy(target, source)

    torch.from_dlpack, torch.Tensor.copy_ = from_dlpack, copy_after_queued_work
    torch.cuda.ExternalStream, torch.cuda.set_stream = int, aiter_kernels.set_stream
    torch.cuda.current_stream = lambda _: SimpleNamespace(cuda_stream=0)
    os.environ |= {"AITER_AOT_IMPORT": "1", "GPU_ARCHS": device.arch}
    os.environ |= {"CU_NUM": str(device.compute_units), "AITER_LOG_TUNED_CONFIG": "1"}
    programs = Path(tempfile.mkdtemp(prefix="sweep-aiter-"))
    for name, answer in ("hipconfig", "7.1.0"), ("rocminfo", device.arch):
        write_program(programs / name, f"#!/bin/sh\necho {answer}\n")
    os.environ["PATH"] += f":{programs}"
    aiter = import_module("aiter")
    aiter.core.compile_ops = _compile_ops
    # These come from compiled code, and no GEMM function uses them.
    sys.modules["aiter.ops.enum"] = SimpleNamespace(ActivationType=None, QuantType=None)
    aiter.dtypes = import_module("aiter.utility.dtypes")
    for name in "gemm_op_a8w8", "gemm_op_a4w4":
        own = vars(import_module(f"aiter.ops.{name}"))
        vars(aiter).update({key: each for key, each in own.items() if key.startswith("gemm_")})
    return aiter
