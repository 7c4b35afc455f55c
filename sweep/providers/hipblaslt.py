"""hipBLASLt, through hip-python."""

import ctypes
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rocm.bindings import hip, hipblas, hipblaslt

from sweep.errors import DeviceError, SweepError, Unsupported
from sweep.providers.base import Solution
from sweep.providers.hipblaslt_ext import RESULT_BYTES, Extensions, split_results
from sweep.providers.lt import DATA_TYPES, LtProvider
from sweep.runtimes.base import Runtime
from sweep.runtimes.hip import ROCM_REMEDY
from sweep.workload.problem import Problem

_REFUSALS = {3: "invalid value", 7: "not supported", 8: "architecture mismatch"}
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
    name = "hipblaslt"
    data_types: ClassVar = DATA_TYPES | {"f8_fnuz": 1000, "bf8_fnuz": 1001}
    compute_types: ClassVar = {"f16": 0, "f32": 2, "f32_f16": 4, "f32_bf16": 5, "xf32": 6, "f64": 7}
    operations: ClassVar = {"N": 111, "T": 112}
    attributes: ClassVar = {
        "batch_count": 0,
        "batch_stride": 1,
        "trans_a": 0,
        "trans_b": 1,
        "epilogue": 2,
        "bias_pointer": 3,
        "bias_type": 4,
    }

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        # An override file would answer the heuristic, and gains would be measured against it.
        os.environ.pop("HIPBLASLT_TUNING_OVERRIDE_FILE", None)
        # The log that captured the workload may be the very input, and opening it truncates it.
        for variable in ("HIPBLASLT_LOG_FILE", "HIPBLASLT_LOG_MASK", "HIPBLASLT_LOG_LEVEL"):
            os.environ.pop(variable, None)
        if not hipblaslt.has_symbol("hipblasLtCreate"):
            raise SweepError(f"libhipblaslt.so cannot be loaded; {ROCM_REMEDY}")
        self._handle = self._create("")
        self._extensions = Extensions(self._handle)
        self._catalogs: dict[tuple[int, ...], dict[int, Solution]] = {}

    def build(self) -> str:
        revision = bytearray(256)  # the library copies without checking the length
        _checked(hipblaslt.hipblasLtGetGitRevision(self._handle, revision))
        version = _checked(hipblaslt.hipblasLtGetVersion(self._handle))
        return f"{version}-{revision.partition(bytes(1))[0].decode()}"

    def _create(self, kind: str, *arguments: int) -> int:
        wrapped = (
            wrap(each) for wrap, each in zip(_CREATE_ARGUMENTS[kind], arguments, strict=True)
        )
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
        found = _checked(
            hipblaslt.hipblasLtMatmulAlgoGetHeuristic(
                self._handle, matmul.descriptor, *matmul.layouts, preference, wanted, results
            )
        )
        return split_results(bytes(results[: found * RESULT_BYTES]))

    def _named(self, algos: Sequence[bytes]) -> dict[int, Solution]:
        """Solutions by index. The index joins a name that is missing or not unique."""
        by_index = {_index(algo): algo for algo in algos}
        names = {index: self._extensions.solution_name(algo) for index, algo in by_index.items()}
        uses = Counter(names.values())
        return {
            index: Solution(
                name if name and uses[name] == 1 else f"{name}#{index}", index, by_index[index]
            )
            for index, name in sorted(names.items())
        }

    def _catalog(self, problem: Problem) -> dict[int, Solution]:
        if not self._extensions.can_list:
            return {}
        kind = (
            *self._operation_codes(problem),
            *map(self._type_code, problem.types),
            self._compute_codes(problem)[0],
        )
        if kind not in self._catalogs:
            self._catalogs[kind] = self._named(self._extensions.all_algos(*kind))
        return self._catalogs[kind]

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        for index, solution in self._named(self._heuristic(problem, workspace_bytes, 1)).items():
            # By the catalogue's name, but launched with the very struct that the heuristic gave.
            name = self._catalog(problem).get(index, solution).name
            return Solution(name, index, solution.handle)
        return None

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        matmul = self._matmul(problem)
        found = [
            solution
            for solution in self._catalog(problem).values()
            if (needed := self._extensions.workspace_bytes(matmul, solution.handle)) is not None
            and needed <= workspace_bytes
        ]
        if not self._extensions.can_list:
            # Asked for more than it ranks, the heuristic adds every other solution that fits.
            wanted = 4096
            while len(algos := self._heuristic(problem, workspace_bytes, wanted)) == wanted:
                wanted *= 4
            found = list(self._named(algos).values())
        if not found:
            raise Unsupported(f"no solution fits on {self.runtime.device.arch}")
        return found
