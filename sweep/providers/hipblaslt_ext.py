"""This module calls the C++ half of hipBLASLt, which hip-python does not bind.

The functions are reached by their mangled names, with libstdc++'s layouts spelled out.
"""

import ctypes
import struct
from ctypes import addressof, c_int, c_size_t, c_void_p
from typing import Any

from sweep.providers.lt import Matmul

ALGO_BYTES = 24
RESULT_BYTES = 56  # hipblasLtMatmulHeuristicResult_t, which begins with the algorithm
PLAIN_GEMM, GROUPED_GEMM = 1, 2

_GET_ALL_ALGOS = (
    "_ZN13hipblaslt_ext11getAllAlgosEPvNS_8GemmTypeE18hipblasOperation_tS2_11hipDataTypeS3_S3_S3_"
    "20hipblasComputeType_tRSt6vectorI33_hipblasLtMatmulHeuristicResult_tSaIS6_EE"
)
_IS_ALGO_SUPPORTED = (
    "_ZN13hipblaslt_ext21matmulIsAlgoSupportedEPvP27hipblasLtMatmulDescOpaque_tPKvP"
    "29hipblasLtMatrixLayoutOpaque_tS6_S4_S6_S6_R22_hipblasLtMatmulAlgo_tRm"
)
_GET_SOLUTION_NAME = (
    "_ZN13hipblaslt_ext23getSolutionNameFromAlgoB5cxx11EPvR22_hipblasLtMatmulAlgo_t"
)


class Vector(ctypes.Structure):
    """A Vector is a std::vector."""

    _fields_ = (("begin", c_size_t), ("end", c_size_t), ("capacity", c_size_t))


class _String(ctypes.Structure):
    _fields_ = (("data", c_size_t), ("length", c_size_t), ("inline", ctypes.c_char * 16))


def split_results(results: bytes) -> dict[bytes, int]:
    """Returns each result's algorithm, with its workspace."""
    return dict(struct.iter_unpack(f"{ALGO_BYTES}sQ{RESULT_BYTES - ALGO_BYTES - 8}x", results))


def function(library: ctypes.CDLL, symbol: str, *argument_types: Any) -> Any:
    """Returns a library's function, or None if it has no such symbol."""
    if found := getattr(library, symbol, None):
        found.argtypes = argument_types
    return found


class Extensions:
    """Extensions wraps the hipblaslt_ext functions that list, check and name all solutions."""

    def __init__(self, library: ctypes.CDLL, handle: int) -> None:
        self._handle = handle
        self._get_all = function(library, _GET_ALL_ALGOS, c_void_p, *[c_int] * 8, c_void_p)
        self._is_supported = function(library, _IS_ALGO_SUPPORTED, *[c_void_p] * 10)
        self._get_name = function(library, _GET_SOLUTION_NAME, *[c_void_p] * 3)
        self._delete = function(ctypes.CDLL("libstdc++.so.6"), "_ZdlPv", c_void_p)
        self._can_list = bool(self._get_all and self._is_supported)

    def all_algos(self, *kind: int) -> list[bytes]:
        """Lists the algorithms for a kind of call, two transposes and five types, at any size."""
        if not self._can_list:
            return []
        results = Vector()
        status = self._get_all(self._handle, *kind, addressof(results))
        size_bytes = results.end - results.begin
        data = ctypes.string_at(results.begin, size_bytes) if results.begin else b""
        self._delete(results.begin)
        return [] if status else list(split_results(data))

    def workspace_bytes(self, matmul: Matmul, algo: bytes) -> int | None:
        """Returns the workspace that the algorithm needs, or None if it cannot run the problem."""
        a, b, c, d = matmul.layouts
        # The check only reads the algorithm, but its reference is not const, so it gets a copy.
        copy, needed = ctypes.create_string_buffer(algo), c_size_t()
        status = self._is_supported(
            self._handle, matmul.descriptor, matmul.alpha_address, a, b,
            matmul.beta_address, c, d, addressof(copy), addressof(needed),
        )  # fmt: skip
        return None if status else needed.value

    def solution_name(self, algo: bytes) -> str:
        """Returns the name, which is empty where the library was built with the old string ABI."""
        if not self._get_name:
            return ""
        name = _String()
        self._get_name(addressof(name), self._handle, algo)  # the result's address goes first
        text = ctypes.string_at(name.data, name.length).decode()
        if name.data != addressof(name) + _String.inline.offset:
            self._delete(name.data)
        return text
