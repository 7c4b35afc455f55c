"""This module provides hipSPARSELt's solutions, through hip-python."""

from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int32
from typing import Any, ClassVar

from rocm.bindings import hip, hipsparse, hipsparselt

from sweep.core.dtypes import NATIVE_FP8, resolve_fp8
from sweep.core.problem import Problem
from sweep.core.rocm import load_library
from sweep.core.rocm_variables import unset_ignored_variables
from sweep.providers.lt import HIP_DATA_TYPES
from sweep.providers.sparse_lt import ACTIVATION_SWITCHES, MATMUL_ARGUMENTS, SparseLtProvider, check
from sweep.providers.sparse_rules import COMMON_TYPES, Types, alignment_faults
from sweep.runtimes.base import Runtime

_BIAS_TYPE = 16
_MATRIX = {5: hip.hipDataType, 6: hipsparse.hipsparseOrder_t}
_OPERATION = hipsparse.hipsparseOperation_t
# hip-python refuses plain integers for enums. These wrap them, by position after the handle.
_ENUMS: dict[str, dict[int, Any]] = {
    "DenseDescriptorInit": _MATRIX,
    "StructuredDescriptorInit": _MATRIX | {7: hipsparselt.hipsparseLtSparsity_t},
    "MatDescSetAttribute": {1: hipsparselt.hipsparseLtMatDescAttribute_t},
    "MatmulDescriptorInit": {1: _OPERATION, 2: _OPERATION, 7: hipsparselt.hipsparseLtComputetype_t},
    "MatmulDescSetAttribute": {1: hipsparselt.hipsparseLtMatmulDescAttribute_t},
    "MatmulAlgSelectionInit": {2: hipsparselt.hipsparseLtMatmulAlg_t},
    "MatmulAlgSetAttribute": {1: hipsparselt.hipsparseLtMatmulAlgAttribute_t},
    "MatmulAlgGetAttribute": {1: hipsparselt.hipsparseLtMatmulAlgAttribute_t},
}


class HipsparseLt(SparseLtProvider):
    """HipsparseLt is the provider for AMD's 2:4 sparse library, hipSPARSELt."""

    name = "hipsparselt"
    data_types: ClassVar = HIP_DATA_TYPES
    compute_types: ClassVar = {"i32": 1, "f32": 2}
    activations: ClassVar = ACTIVATION_SWITCHES | {"sigmoid": 12}

    def __init__(self, runtime: Runtime) -> None:
        unset_ignored_variables()
        self._library = load_library("hipsparselt", "hipsparseLtInit")
        self._library.hipsparseLtMatmul.argtypes = MATMUL_ARGUMENTS
        super().__init__(runtime)

    def build(self) -> str:
        revision = bytearray(256)  # the library copies without checking the length
        check(int(hipsparselt.hipsparseLtGetGitRevision(self._handle, revision)[0]))
        status, version = hipsparselt.hipsparseLtGetVersion(self._handle)
        check(int(status))
        return f"{version}-{revision.partition(bytes(1))[0].decode()}"

    def _call(self, function: str, *arguments: int) -> None:
        enums = _ENUMS.get(function, {})
        wrapped = (enums.get(position, int)(each) for position, each in enumerate(arguments))
        check(int(getattr(hipsparselt, f"hipsparseLt{function}")(self._handle, *wrapped)[0]))

    def _destroy(self, kind: str, target: int) -> None:
        if hasattr(self._library, function := f"hipsparseLt{kind}Destroy"):
            getattr(hipsparselt, function)(target)

    def _matmul_function(self) -> Callable[..., int]:
        # hip-python takes the streams for an output, and would launch on the null stream.
        return self._library.hipsparseLtMatmul

    def _types(self) -> Sequence[Types]:
        fp8 = (resolve_fp8(dtype, self.runtime.device.arch) for dtype in NATIVE_FP8)
        return (*COMMON_TYPES, *(Types(dtype, "f32", "f32", "f32") for dtype in fp8))

    def _faults(self, problem: Problem) -> Iterator[str]:
        multiples = {name: 16 if problem.layout(name).element_bytes == 1 else 8 for name in "abdc"}
        yield from alignment_faults(problem, multiples, with_ld=False)
        if problem.activation == "sigmoid" and problem.d_type == "i8":
            yield "it has no sigmoid for an i8 output"

    def _bias_settings(self, problem: Problem) -> dict[int, Any]:
        assert problem.bias_type
        return {_BIAS_TYPE: c_int32(self.data_types[problem.bias_type])}
