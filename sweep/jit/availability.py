"""This module imports Triton, which is optional."""

import os
from functools import cache
from importlib.util import find_spec

from sweep.core.errors import SweepError

_FIRST_TRITON = 3, 6


@cache
def start_triton() -> str:
    """Makes Triton's launches recordable, and returns its version. Raises SweepError."""
    if not find_spec("triton"):
        raise SweepError("Triton is not installed; run pip install 'gemm-sweep[triton]'")
    os.environ.pop("TRITON_INTERPRET", None)  # its kernels could not be compiled
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < _FIRST_TRITON:
        first = ".".join(map(str, _FIRST_TRITON))
        raise SweepError(f"Triton {triton.__version__} is too old; install {first} or later")
    from sweep.jit import triton_calls

    triton_calls.intercept_launches()
    return triton_calls.version()
