"""This module provides cuSPARSELt's solutions, through ctypes."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from ctypes import addressof, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import ClassVar

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from sweep.core.dtypes import is_integer
from sweep.core.errors import SweepError
from sweep.core.problem import Problem
from sweep.providers.lt import DATA_TYPES
from sweep.providers.sparse_lt import (
    ACTIVATION_SWITCHES,
    MATMUL_ARGUMENTS,
    AlgoSettings,
    SparseLtProvider,
    check,
)
from sweep.providers.sparse_rules import COMMON_TYPES, Types, alignment_faults
from sweep.runtimes.base import Runtime

_MATRIX = (c_void_p, c_void_p, c_int64, c_int64, c_int64, c_uint32, c_int, c_int)
_ATTRIBUTE = (c_void_p, c_void_p, c_int, c_void_p, c_size_t)
_SIGNATURES = {
    "Init": (c_void_p,),
    "GetVersion": (c_void_p,) * 2,
    "DenseDescriptorInit": _MATRIX,
    "StructuredDescriptorInit": (*_MATRIX, c_int),
    "MatDescSetAttribute": _ATTRIBUTE,
    "MatmulDescriptorInit": (c_void_p, c_void_p, c_int, c_int, *[c_void_p] * 4, c_int),
    "MatmulDescSetAttribute": _ATTRIBUTE,
    "MatmulAlgSelectionInit": (*[c_void_p] * 3, c_int),
    "MatmulAlgSetAttribute": _ATTRIBUTE,
    "MatmulAlgGetAttribute": _ATTRIBUTE,
    "MatmulPlanInit": (c_void_p,) * 4,
    "MatmulGetWorkspace": (c_void_p,) * 3,
    "SpMMACompressedSize": (c_void_p,) * 4,
    "SpMMACompress": (c_void_p,) * 6,
    "Matmul": MATMUL_ARGUMENTS,
}
_TYPES = (
    *COMMON_TYPES,
    Types("f16", "f16", "f16", "f16"),
    *(
        Types(fp8, c, d, "f32")
        for fp8 in ("f8_ocp", "bf8_ocp")
        for c, d in [("f16", "f16"), ("bf16", "bf16"), ("f32", "f32"), ("f16", fp8), ("bf16", fp8)]
    ),
)
_SPLIT_K, _SPLIT_K_MODE, _SPLIT_K_BUFFERS = 3, 4, 5
_ONE_KERNEL, _TWO_KERNELS, _DATA_PARALLEL, _SPLIT, _STREAM_K = 1, 2, 4, 5, 6
_SEGMENT_K = -1
# On Hopper, these f16 configurations read part of the matrix from wherever their plan last
# compressed one, whatever address the launch gives. 0.10 does not.
_FIRST_FAULTY_CONFIG, _FIXED_BUILD = 34, 1000
_SPLITS, _LEAST_DEPTH_PER_SPLIT = (2, 4, 8, 16), 128


class CusparseLt(SparseLtProvider):
    """CusparseLt is the provider for NVIDIA's 2:4 sparse library, cuSPARSELt."""

    name = "cusparselt"
    capturable = True
    data_types: ClassVar = DATA_TYPES
    compute_types: ClassVar = {"i32": 0, "f16": 1, "f32": 2}
    activations: ClassVar = ACTIVATION_SWITCHES

    def __init__(self, runtime: Runtime) -> None:
        try:
            self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cusparseLt").abs_path)
        except (DynamicLibNotFoundError, OSError) as error:
            raise SweepError(
                "cuSPARSELt cannot be loaded; run pip install 'nvidia-cusparselt-cu13>=0.8,<0.9'"
            ) from error
        for name, argument_types in _SIGNATURES.items():
            getattr(self._library, f"cusparseLt{name}").argtypes = argument_types
        self._generation = int("".join(filter(str.isdigit, runtime.device.arch))) // 10
        super().__init__(runtime)

    def build(self) -> str:
        version = c_int()
        self._call("GetVersion", addressof(version))
        return str(version.value)

    def _call(self, function: str, *arguments: int) -> None:
        check(getattr(self._library, f"cusparseLt{function}")(self._handle, *arguments))

    def _destroy(self, kind: str, target: int) -> None:
        if function := getattr(self._library, f"cusparseLt{kind}Destroy", None):
            function(c_void_p(target))

    def _matmul_function(self) -> Callable[..., int]:
        return self._library.cusparseLtMatmul

    def _types(self) -> Sequence[Types]:
        return _TYPES

    def _faults(self, problem: Problem) -> Iterator[str]:
        multiples = {
            name: (32 if name == problem.sparse else 16) // problem.layout(name).element_bytes
            for name in "abdc"
        }
        yield from alignment_faults(problem, multiples, with_ld=True)
        is_8_bit = problem.layout("a").element_bytes == 1
        if is_8_bit and (problem.trans_a == "N" or problem.trans_b != "N"):
            yield f"8-bit types must be TN, and this is {problem.trans_a}{problem.trans_b}"
        if problem.ldc != problem.ldd:
            yield f"ldc = {problem.ldc} must equal ldd = {problem.ldd}"
        if problem.reads_c and problem.stride_c != problem.stride_d:
            yield f"stride_c = {problem.stride_c} must equal stride_d = {problem.stride_d}"
        for name in "abd":
            layout = problem.layout(name)
            if problem.batch > 1 and layout.stride % (multiple := 16 // layout.element_bytes):
                yield f"stride_{name} = {layout.stride} must be a multiple of {multiple}"
        if problem.activation == "gelu" and not is_8_bit:
            yield "it has GELU only for 8-bit inputs"
        # The library accepts both. On an H100 the first never finished, and the second was wrong.
        if problem.alpha_vector:
            yield "an alpha vector hangs it"
        if problem.bias_type and problem.sparse == "b":
            yield "a bias needs A to be the sparse operand"
        # The bias has no type of its own, and would be misread.
        in_f32 = is_integer(problem.c_type) or (problem.a_type == "i8" and self._generation < 9)
        if problem.bias_type not in (None, wanted := "f32" if in_f32 else problem.c_type):
            yield f"with these types the bias must be {wanted}, and it is {problem.bias_type}"

    def _faulty_configs(self, problem: Problem) -> range:
        is_affected = self._generation == 9 and int(self.build()) < _FIXED_BUILD
        if is_affected and problem.a_type == "f16" and problem.batch == 1:
            return range(_FIRST_FAULTY_CONFIG, self._config_count(problem))
        return range(0)

    def _variants(self, problem: Problem) -> dict[str, AlgoSettings]:
        if self._generation == 9:  # Hopper only turns its own way of splitting on and off
            other = 1 if self._untuned(problem, _SPLIT_K) == _SEGMENT_K else _SEGMENT_K
            return {f"split_k={other}": ((_SPLIT_K, other),)}
        splits = [split for split in _SPLITS if problem.k >= split * _LEAST_DEPTH_PER_SPLIT]
        variants: dict[str, AlgoSettings] = {}
        if self._generation < 9:
            for split in splits:
                for mode in _ONE_KERNEL, _TWO_KERNELS:
                    settings = {_SPLIT_K: split, _SPLIT_K_MODE: mode, _SPLIT_K_BUFFERS: split - 1}
                    variants[f"split_k={split},mode={mode}"] = tuple(settings.items())
            return variants
        for split in splits:
            variants[f"split_k={split},mode={_SPLIT}"] = (_SPLIT_K, split), (_SPLIT_K_MODE, _SPLIT)
        return variants | {f"mode={m}": ((_SPLIT_K_MODE, m),) for m in (_DATA_PARALLEL, _STREAM_K)}
