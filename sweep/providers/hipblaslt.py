"""This module provides hipBLASLt's solutions, through hip-python."""

import ctypes
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from rocm.bindings import hip, hipblas, hipblaslt

from sweep.core.errors import DeviceError, Unsupported
from sweep.core.problem import Problem
from sweep.core.rocm import load_library, unset_variables
from sweep.providers.base import Solution
from sweep.providers.hipblaslt_ext import RESULT_BYTES, Extensions, split_results
from sweep.providers.lt import FIRST_CHOICES, HIP_DATA_TYPES, LtProvider
from sweep.runtimes.base import Runtime

_REFUSALS = {3: "invalid value", 7: "not supported", 8: "architecture mismatch"}
_FIRST_REQUEST = 4096  # above what the heuristic ranks
# hip-python refuses plain integers for enums, so these wrap them.
_CREATE_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "": (),
    "MatrixLayout": (hip.hipDataType, int, int, int),
    "MatmulDesc": (hipblas.hipblasComputeType_t, hip.hipDataType),
    "MatmulPreference": (),
}
_ATTRIBUTE_ENUMS = {
    "MatrixLayout": hipblaslt.hipblasLtMatrixLayoutAttribute_t,
    "MatmulDesc": hipblaslt.hipblasLtMatmulDescAttributes_t,
    "MatmulPreference": hipblaslt.hipblasLtMatmulPreferenceAttributes_t,
}


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0] in _REFUSALS:
        raise Unsupported(f"hipBLASLt answers '{_REFUSALS[result[0]]}'")
    if result[0]:
        raise DeviceError(f"hipBLASLt failed with {result[0].name}")
    return result[-1]


def _index(algo: bytes) -> int:
    return int.from_bytes(algo[:4], "little", signed=True)


class HipblasLt(LtProvider):
    """HipblasLt is the provider for AMD's hipBLASLt."""

    name = "hipblaslt"
    # HIP ends a graph with a host callback, for which ROCm 6.3 stalls the stream. That would count
    # towards a brief GEMM's time, so launches are queued plainly, as hipblaslt-bench queues them.
    capturable = False
    data_types: ClassVar = HIP_DATA_TYPES
    compute_types: ClassVar = {
        "f16": 0,
        "f32": 2,
        "f32_f16": 4,
        "f32_bf16": 5,
        "xf32": 6,
        "f64": 7,
        "i32": 9,
    }
    operations: ClassVar = {"N": 111, "T": 112, "C": 113}
    attributes: ClassVar = {
        "batch_count": 0,
        "batch_stride": 1,
        "trans_a": 0,
        "trans_b": 1,
        "epilogue": 2,
        "bias": 3,
        "bias_type": 4,
        "scale_a": 5,
        "scale_b": 6,
        "scale_c": 7,
        "scale_d": 8,
        "e": 10,
        "lde": 11,
        "stride_e": 12,
        "pointer_mode": 13,
        "e_type": 22,
        "scale_a_mode": 31,
        "scale_b_mode": 32,
        "clamp_low": 102,
        "clamp_high": 103,
    }
    epilogues = frozenset(map(int, hipblaslt.hipblasLtEpilogue_t))

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        # An override file would answer the heuristic, and gains would be measured against it.
        # The log that captured the workload may be the very input, and opening it truncates it.
        unset_variables("HIPBLASLT_TUNING_", "HIPBLASLT_LOG_")
        library = load_library("hipblaslt", "hipblasLtCreate")
        self._handle = self._create("")
        self._extensions = Extensions(library, self._handle)
        self._catalogs: dict[tuple[int, ...], dict[int, Solution]] = {}

    def build(self) -> str:
        revision = bytearray(256)  # the library copies without checking the length
        _checked(hipblaslt.hipblasLtGetGitRevision(self._handle, revision))
        version = _checked(hipblaslt.hipblasLtGetVersion(self._handle))
        return f"{version}-{revision.partition(bytes(1))[0].decode()}"

    def _create(self, kind: str, *arguments: int) -> int:
        wrappers = _CREATE_ARGUMENTS[kind]
        wrapped = (wrap(each) for wrap, each in zip(wrappers, arguments, strict=True))
        return int(_checked(getattr(hipblaslt, f"hipblasLt{kind}Create")(*wrapped)))

    def _set(self, kind: str, target: int, attribute: int, value: Any) -> None:
        setter = getattr(hipblaslt, f"hipblasLt{kind}SetAttribute")
        which = _ATTRIBUTE_ENUMS[kind](attribute)
        _checked(setter(target, which, ctypes.addressof(value), ctypes.sizeof(value)))

    def _destroy(self, kind: str, target: int) -> None:
        getattr(hipblaslt, f"hipblasLt{kind}Destroy")(target)

    def _matmul_function(self) -> Callable[..., None]:
        return lambda *arguments: _checked(hipblaslt.hipblasLtMatmul(*arguments))

    def _heuristic(self, problem: Problem, workspace_bytes: int, wanted: int) -> list[bytes]:
        matmul, results = self._matmul(problem), bytearray(wanted * RESULT_BYTES)
        preference = self._preference(matmul, workspace_bytes)
        status, found = hipblaslt.hipblasLtMatmulAlgoGetHeuristic(
            self._handle, matmul.descriptor, *matmul.layouts, preference, wanted, results
        )
        if status:  # no fault of the device: even "not implemented" comes as an internal error
            raise Unsupported(f"its heuristic answers {status.name}")
        return split_results(bytes(results[: found * RESULT_BYTES]))

    def _named(self, algos: Sequence[bytes]) -> dict[int, Solution]:
        """Returns solutions by index. The index is appended to a missing or repeated name."""
        by_index = {_index(algo): algo for algo in algos}
        names = {index: self._extensions.solution_name(algo) for index, algo in by_index.items()}
        uses = Counter(names.values())
        solutions = {}
        for index, name in sorted(names.items()):
            unique_name = name if name and uses[name] == 1 else f"{name}#{index}"
            solutions[index] = Solution(unique_name, index, by_index[index])
        return solutions

    def _catalog(self, problem: Problem) -> dict[int, Solution]:
        kind = (
            *self._operation_codes(problem),
            *map(self._type_code, problem.types),
            self._compute_codes(problem)[0],
        )
        if kind not in self._catalogs:
            self._catalogs[kind] = self._named(self._extensions.all_algos(*kind))
        return self._catalogs[kind]

    def _ranked(self, problem: Problem, workspace_bytes: int, wanted: int) -> list[Solution]:
        """Returns the heuristic's choices, with its own structs but the catalogue's names."""
        catalog = self._catalog(problem)
        chosen = self._named(self._heuristic(problem, workspace_bytes, wanted))
        return [
            Solution(catalog.get(index, solution).name, index, solution.handle)
            for index, solution in chosen.items()
        ]

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        try:
            return next(iter(self._ranked(problem, workspace_bytes, 1)), None)
        except Unsupported:  # the catalogue's solutions can still be tuned
            return None

    def _fitting(
        self, problem: Problem, workspace_bytes: int, solutions: Iterable[Solution]
    ) -> list[Solution]:
        matmul = self._matmul(problem)
        return [
            replace(solution, workspace_bytes=needed) if needed else solution
            for solution in solutions
            if (needed := self._extensions.workspace_bytes(matmul, solution.handle)) is not None
            and needed <= workspace_bytes
        ]

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution] | None:
        try:
            first = self._ranked(problem, workspace_bytes, FIRST_CHOICES)
        except Unsupported:
            return None
        named = [each for each in self._catalog(problem).values() if each.name in names]
        return self._fitting(problem, workspace_bytes, [*named, *first]) or None

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        self._matmul(problem)  # refuses a type before its catalogue is made
        found = self._fitting(problem, workspace_bytes, self._catalog(problem).values())
        if not found:
            # The C++ symbols may be absent, and xf32 falls back on f32 kernels in the heuristic
            # but not in the support check. Asked for more than it ranks, it adds all that fit.
            wanted = _FIRST_REQUEST
            while len(found := self._ranked(problem, workspace_bytes, wanted)) == wanted:
                wanted *= 4
        if not found:
            raise Unsupported(f"no solution fits on {self.runtime.device.arch}")
        return found
