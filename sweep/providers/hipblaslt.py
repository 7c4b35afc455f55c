"""This module provides hipBLASLt's solutions, through hip-python."""

import ctypes
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from rocm.bindings import hip, hipblas, hipblaslt

from sweep.core.errors import DeviceError, SweepError, Unsupported
from sweep.core.hipblaslt_releases import RELEASES, release_of, version_of
from sweep.core.problem import Problem
from sweep.core.rocm import load_library
from sweep.core.rocm_variables import unset_ignored_variables
from sweep.providers.base import GroupedCall, Solution
from sweep.providers.hipblaslt_ext import (
    GROUPED_GEMM,
    PLAIN_GEMM,
    RESULT_BYTES,
    Extensions,
    split_results,
)
from sweep.providers.hipblaslt_grouped import GroupedGemm, GroupMember
from sweep.providers.kinds import OverridableLibrary
from sweep.providers.lt import FIRST_CHOICES, HIP_DATA_TYPES, LtProvider, Matmul
from sweep.providers.lt_rules import goes_to_rocroller, hipblaslt_rules
from sweep.runtimes.base import Runtime

_REFUSALS = {3: "invalid value", 7: "not supported", 8: "architecture mismatch"}
_ROCROLLER_S = 1200.0  # a generous guess for its hundred kernels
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


def check(status: int) -> None:
    if status in _REFUSALS:
        raise Unsupported(f"hipBLASLt answers '{_REFUSALS[status]}'")
    if status:
        raise DeviceError(f"hipBLASLt failed with {hipblas.hipblasStatus_t(status).name}")


def _checked(result: tuple[Any, ...]) -> Any:
    check(result[0])
    return result[-1]


def _index(algo: bytes) -> int:
    return int.from_bytes(algo[:4], "little", signed=True)


class HipblasLt(LtProvider, OverridableLibrary):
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
        "order": 3,
        "trans_a": 0,
        "trans_b": 1,
        "epilogue": 2,
        "bias": 3,
        "bias_gradient": 3,
        "bias_type": 4,
        "scale_a": 5,
        "scale_b": 6,
        "scale_c": 7,
        "scale_d": 8,
        "e": 10,
        "lde": 11,
        "stride_e": 12,
        "pointer_mode": 13,
        "amax": 14,
        "e_type": 22,
        "scale_a_mode": 31,
        "scale_b_mode": 32,
        "scale_a_vector": 102,  # in ROCm 6.4, which has no clamp
        "scale_b_vector": 103,
        "clamp_low": 102,
        "clamp_high": 103,
    }

    def __init__(self, runtime: Runtime, copy: ctypes.CDLL | None = None) -> None:
        super().__init__(runtime)
        unset_ignored_variables()
        library = copy or load_library("hipblaslt", "hipblasLtCreate")
        self._handle = self._create("")
        self._library, self._extensions = library, Extensions(library, self._handle)
        self._catalogs: dict[tuple[int, ...], dict[int, Solution]] = {}
        if version_of(build := self.build()) < RELEASES[0].first_version:
            raise SweepError(
                f"hipBLASLt {build} is too old; install ROCm {RELEASES[0].rocm} or later"
            )
        release = release_of(build)
        self.activations, self.has_scale_modes = release.activations, release.has_scale_modes
        self.namesakes_launch_alike = release.namesakes_launch_alike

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

    def _compute_codes(self, problem: Problem) -> tuple[int, int]:
        compute, scalars = super()._compute_codes(problem)
        # It refuses the scale type f16, and yet reads alpha and beta as halves under f16 compute.
        return compute, self.data_types["f32"] if problem.compute_type == "f16" else scalars

    def _matmul_function(self) -> Callable[..., None]:
        return lambda *arguments: _checked(hipblaslt.hipblasLtMatmul(*arguments))

    def _broken_rules(self, problem: Problem) -> Iterator[str]:
        return hipblaslt_rules(problem, self.runtime.device.arch, self.has_scale_modes)

    def compiling_s(self, problem: Problem) -> float:
        return _ROCROLLER_S if goes_to_rocroller(problem) else 0.0

    def _ask_heuristic(
        self, matmul: Matmul, preference: int, wanted: int, results: bytearray
    ) -> tuple[int, int]:
        """Returns the status, and how many results there are."""
        status, found = hipblaslt.hipblasLtMatmulAlgoGetHeuristic(
            self._handle, matmul.descriptor, *matmul.layouts, preference, wanted, results
        )
        return status, found

    def _heuristic(self, problem: Problem, workspace_bytes: int, wanted: int) -> dict[bytes, int]:
        """Returns the algorithms, each with the workspace that it needs under this limit."""
        matmul, results = self._matmul(problem), bytearray(wanted * RESULT_BYTES)
        preference = self._preference(matmul, workspace_bytes)
        status, found = self._ask_heuristic(matmul, preference, wanted, results)
        if status:  # no fault of the device: even "not implemented" comes as an internal error
            raise Unsupported(f"its heuristic answers {hipblas.hipblasStatus_t(status).name}")
        return split_results(bytes(results[: found * RESULT_BYTES]))

    def _name(self, index: int, algo: bytes) -> str:
        # A negative index is rocRoller's. It packs the kernel's tile, and is in no table of names.
        return self._extensions.solution_name(algo) if index >= 0 else f"RR_GEMM_{index % 2**32:x}"

    def _named(self, algos: Sequence[bytes]) -> dict[int, Solution]:
        """Returns solutions by index. The index is appended to a missing or repeated name."""
        by_index = {_index(algo): algo for algo in algos}
        names = {index: self._name(index, algo) for index, algo in by_index.items()}
        uses = Counter(names.values())
        solutions = {}
        for index, name in sorted(names.items()):
            unique_name = name if name and uses[name] == 1 else f"{name}#{index}"
            solutions[index] = Solution(unique_name, index, by_index[index])
        return solutions

    def _kind_codes(self, problem: Problem) -> tuple[int, ...]:
        types = map(self._type_code, problem.types)
        return *self._operation_codes(problem), *types, self._compute_codes(problem)[0]

    def _catalog(self, problem: Problem) -> dict[int, Solution]:
        """Returns the prebuilt solutions for the problem's types, or for a group's."""
        if goes_to_rocroller(problem):
            return {}  # these expect other scales, and would be wrong with no error
        kind = GROUPED_GEMM if problem.members else PLAIN_GEMM, *self._kind_codes(problem)
        if kind not in self._catalogs:
            self._catalogs[kind] = self._named(self._extensions.all_algos(*kind))
        return self._catalogs[kind]

    def _ranked(self, problem: Problem, workspace_bytes: int, wanted: int) -> list[Solution]:
        """Returns the heuristic's choices, with its own structs but the catalogue's names."""
        catalog = self._catalog(problem)
        needs = self._heuristic(problem, workspace_bytes, wanted)
        return [
            Solution(catalog.get(index, each).name, index, each.handle, needs[each.handle])
            for index, each in self._named(list(needs)).items()
        ]

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        try:
            return next(iter(self._ranked(problem, workspace_bytes, 1)), None)
        except Unsupported:  # the catalogue's solutions can still be tuned
            return None

    def _supported(self, problem: Problem, solutions: Collection[Solution]) -> list[Solution]:
        """Returns those that can run the problem, each with the workspace that it asks for."""
        # Without xf32 kernels, the heuristic falls back on f32 and the support check does not.
        if (
            supported := self._passing_check(self._matmul(problem), solutions)
        ) or problem.compute_type != "xf32":
            return supported
        in_f32 = self._describe(replace(problem, compute_type="f32"))
        with in_f32.cleanup:
            return self._passing_check(in_f32, solutions)

    def _passing_check(self, matmul: Matmul, solutions: Collection[Solution]) -> list[Solution]:
        return [
            replace(each, workspace_bytes=needed) if needed else each
            for each in solutions
            if (needed := self._extensions.workspace_bytes(matmul, each.handle)) is not None
        ]

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution] | None:
        try:
            first = self._ranked(problem, workspace_bytes, FIRST_CHOICES)
        except Unsupported:
            return None
        if not self._catalog(problem):  # only the heuristic lists these
            return first if first and {each.name for each in first}.issuperset(names) else None
        named = [each for each in self._catalog(problem).values() if each.name in names]
        supported = self._supported(problem, [*named, *first])
        return [each for each in supported if each.workspace_bytes <= workspace_bytes] or None

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        self._matmul(problem)  # refuses a type before its catalogue is made
        supported = self._supported(problem, self._catalog(problem).values())
        found = {each.index: each for each in supported if each.workspace_bytes <= workspace_bytes}
        # The C++ symbols may be absent, and a Stream-K solution makes do with less than it asks.
        if not found or len(found) < len(supported):
            try:
                for each in self._all_ranked(problem, workspace_bytes):
                    found.setdefault(each.index, each)
            except Unsupported:
                if not found:
                    raise
        if not found:
            raise Unsupported(f"no solution fits on {self.runtime.device.arch}")
        return list(found.values())

    def grouped_call(self, problem: Problem) -> GroupedCall:
        if lacking := [each for each in problem.features if each != "groups"]:
            raise Unsupported(f"its grouped call takes no {' or '.join(lacking)}")
        matmuls = [self._describe(part) for part in problem.parts]
        setters = list(map(self._pointer_setter, problem.parts, matmuls))
        kind, catalog = self._kind_codes(problem), list(self._catalog(problem).values())
        members = list(map(GroupMember, matmuls, setters))
        return GroupedGemm(self._library, self._handle, self.runtime, kind, members, catalog)

    def _all_ranked(self, problem: Problem, workspace_bytes: int) -> list[Solution]:
        """Asked for more than it ranks, the heuristic adds every solution that fits."""
        wanted = _FIRST_REQUEST
        while len(found := self._ranked(problem, workspace_bytes, wanted)) == wanted:
            wanted *= 4
        return found
