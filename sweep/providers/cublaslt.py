"""This module provides cuBLASLt's solutions. It also runs the shared Lt code on a real GPU."""

import ctypes
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from ctypes import addressof, c_int, c_void_p
from dataclasses import replace
from typing import Any, ClassVar

from sweep.core.dtypes import is_fp8
from sweep.core.errors import Unsupported
from sweep.core.hipblaslt_releases import DGELU, DRELU, Activation
from sweep.core.operands import Form, Operands
from sweep.core.packing import Packing, mask
from sweep.core.problem import Problem
from sweep.providers.base import GroupedCall, Solution
from sweep.providers.cublaslt_algos import (
    PREFERENCE_REDUCTION_MASK,
    REDUCE_IN_COMPUTE_TYPE,
    Algo,
    Config,
)
from sweep.providers.cublaslt_grouped import GroupedMatmul
from sweep.providers.cublaslt_library import HeuristicResult, check, load_library
from sweep.providers.lt import DATA_TYPES, FIRST_CHOICES, LtProvider
from sweep.providers.lt_rules import cublaslt_rules
from sweep.runtimes.base import Runtime

_MASK_MULTIPLE = 128
_SPLITS = (2, 3, 4, 6, 8, 12, 16, 32)
_LEAST_DEPTH_PER_SPLIT = 512
_MOST_WAVES = 1.25  # after the split
# Splitting K is for problems with too few tiles to fill the GPU, let alone to cluster.
_LONE_BLOCK_CLUSTERS = (0, 2)
_SPLIT_IN_NAME = re.compile(r"_splitk\d+_reduce\d+")

# A solution that does not split K, and its config if it could.
_Unsplit = tuple[Solution, Config | None]


def _mask_of(problem: Problem) -> Packing | None:
    """Returns the form of E for ReLU's derivative, which reads one bit for each element."""
    return mask(problem.layout("e"), _MASK_MULTIPLE) if problem.activation == "drelu" else None


class CublasLt(LtProvider):
    """CublasLt is the provider for NVIDIA's cuBLASLt."""

    name = "cublaslt"
    data_types = DATA_TYPES
    compute_types: ClassVar = {
        "f16": 64,
        "f32": 68,
        "f64": 70,
        "i32": 72,
        "f32_f16": 74,
        "f32_bf16": 75,
        "xf32": 77,
    }
    operations: ClassVar = {"N": 0, "T": 1, "C": 2}
    attributes: ClassVar = {
        "batch_count": 5,
        "batch_stride": 6,
        "pointer_mode": 2,
        "trans_a": 3,
        "trans_b": 4,
        "epilogue": 7,
        "bias": 8,
        "bias_gradient": 8,
        "e": 11,
        "lde": 12,
        "stride_e": 13,
        "scale_a": 17,
        "scale_b": 18,
        "scale_c": 19,
        "scale_d": 20,
        "amax": 21,
        "e_type": 22,
        "bias_type": 26,
        "scale_a_mode": 31,
        "scale_b_mode": 32,
    }
    # ReLU has an auxiliary output too, but that is a bit mask and not E.
    activations: Mapping[str, Activation] = {
        "none": Activation(0),
        "relu": Activation(2),
        "gelu": Activation(32, with_e=True),
        "dgelu": DGELU,
        "drelu": DRELU,
    }

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._library = load_library()
        self._handle = self._create("")
        self._catalogs: dict[Problem, dict[str, _Unsplit]] = {}
        self._variants: dict[tuple[bytes, int], Solution] = {}

    def build(self) -> str:
        return str(self._library.cublasLtGetVersion())

    def _create(self, kind: str, *arguments: int) -> int:
        created = c_void_p()
        check(getattr(self._library, f"cublasLt{kind}Create")(addressof(created), *arguments))
        return created.value or 0

    def _set(self, kind: str, target: int, attribute: int, value: Any) -> None:
        setter = getattr(self._library, f"cublasLt{kind}SetAttribute")
        check(setter(target, attribute, addressof(value), ctypes.sizeof(value)))

    def _destroy(self, kind: str, target: int) -> None:
        getattr(self._library, f"cublasLt{kind}Destroy")(target)

    def _matmul_function(self) -> Callable[..., None]:
        matmul = self._library.cublasLtMatmul
        return lambda *arguments: check(matmul(*arguments))

    def _arithmetic_types(self, problem: Problem) -> tuple[str, str]:
        # Its one way to an i8 output is integer sums with a float epilogue.
        if problem.a_type == problem.d_type == "i8" and problem.compute_type in ("i32", "f32"):
            return "i32", "f32"
        return super()._arithmetic_types(problem)

    def _scale_settings(self, problem: Problem) -> dict[str, Any]:
        # Its header promises a refusal only at the launch, when all solutions have been listed.
        for name in "abcd":
            if f"scale_{name}" in problem.scales and not is_fp8(problem.layout(name).dtype):
                raise Unsupported(f"it scales {name.upper()} only where that is fp8")
        return super()._scale_settings(problem)

    def _broken_rules(self, problem: Problem) -> Iterator[str]:
        return cublaslt_rules(problem)

    def _epilogue_settings(self, problem: Problem) -> dict[str, Any]:
        settings = super()._epilogue_settings(problem)
        if form := _mask_of(problem):
            settings |= {"lde": ctypes.c_int64(form.ld), "stride_e": ctypes.c_int64(form.stride)}
            settings.pop("e_type", None)
        return settings

    def forms(self, problem: Problem) -> Sequence[Form]:
        return [Form("e", packing)] if (packing := _mask_of(problem)) else []

    def _address_of(self, problem: Problem, operand: str) -> Callable[[Operands], int]:
        if operand == "e" and (forms := self.forms(problem)):
            return lambda operands: operands.forms[forms[0]].address
        return super()._address_of(problem, operand)

    def grouped_call(self, problem: Problem) -> GroupedCall:
        part = problem.parts[0]
        if part.features or part.scales or part.bias_type or part.e_type or part.batch > 1:
            raise Unsupported("gemm-sweep gives its grouped call no scales, bias or batch")
        matmul = self._describe(part)
        types = tuple(map(self._type_code, problem.types))
        return GroupedMatmul(self._library, self._handle, self.runtime, problem, matmul, types)

    def _solution(self, result: HeuristicResult) -> Solution:
        algo = Algo(self._library, bytes(result.algo))
        name = algo.config().name
        return Solution(name, handle=bytes(algo), workspace_bytes=result.workspace_bytes)

    def _heuristic(self, problem: Problem, workspace_bytes: int, wanted: int) -> list[Solution]:
        matmul = self._matmul(problem)
        preference = self._preference(matmul, workspace_bytes)
        # Other schemes add partial sums in the output's type, below the problem's compute type.
        schemes = ctypes.c_uint32(REDUCE_IN_COMPUTE_TYPE)
        self._set("MatmulPreference", preference, PREFERENCE_REDUCTION_MASK, schemes)
        results, found = (HeuristicResult * wanted)(), c_int()
        check(
            self._library.cublasLtMatmulAlgoGetHeuristic(
                self._handle, matmul.descriptor, *matmul.layouts, preference,
                wanted, addressof(results), addressof(found),
            )
        )  # fmt: skip
        return list(map(self._solution, results[: found.value]))

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        return next(iter(self._heuristic(problem, workspace_bytes, 1)), None)

    def _checker(self, problem: Problem) -> Callable[[Any], HeuristicResult | None]:
        matmul, result = self._matmul(problem), HeuristicResult()
        fixed = [c_void_p(each) for each in (self._handle, matmul.descriptor, *matmul.layouts)]
        algo_check, result_address = self._library.cublasLtMatmulAlgoCheck, addressof(result)
        return lambda algo: None if algo_check(*fixed, algo, result_address) else result

    def _algos(self, problem: Problem) -> Iterator[Algo]:
        types = (*self._compute_codes(problem), *map(self._type_code, problem.types))
        ids, found = (c_int * 256)(), c_int()
        library, handle = self._library, self._handle
        check(library.cublasLtMatmulAlgoGetIds(handle, *types, len(ids), ids, addressof(found)))
        for algo_id in sorted(ids[: found.value]):
            algo = Algo(library, bytes(64))
            if not library.cublasLtMatmulAlgoInit(handle, *types, algo_id, algo.address):
                yield algo

    def _catalog(self, problem: Problem) -> dict[str, _Unsplit]:
        """Returns the unsplit solutions for problems of this kind, by name."""
        # Sizes and alignment only rule some of them out.
        kind = Problem.create(1024, 1024, 1024, **dict(problem.kind, sparse="none"))
        if kind not in self._catalogs:
            catalog: dict[str, _Unsplit] = {}
            for algo in self._algos(kind):
                can_split = algo.can_split_k()
                for _ in algo.settings(self._checker(kind)):
                    config = algo.config()
                    solution = Solution(config.name, handle=bytes(algo))
                    splits = can_split and config.cluster in _LONE_BLOCK_CLUSTERS
                    catalog[solution.name] = solution, config if splits else None
            self._catalogs[kind] = catalog
        return self._catalogs[kind]

    def _splits(self, problem: Problem, config: Config, waves: float) -> Iterator[int]:
        """Yields the splits of K that help a fitting tile fill the GPU. Any count is legal."""
        rows, cols = config.tile_shape
        if config.cluster and (rows > max(2 * problem.m, 64) or cols > max(2 * problem.n, 16)):
            return
        for split in _SPLITS:
            if problem.k >= split * _LEAST_DEPTH_PER_SPLIT and split * waves <= _MOST_WAVES:
                yield split

    def _split(self, handle: bytes, config: Config, split: int) -> Solution:
        if (handle, split) not in self._variants:
            algo = Algo(self._library, handle)
            algo.set("split_k", split)
            algo.set("reduction", REDUCE_IN_COMPUTE_TYPE)
            name = config._replace(split_k=split, reduction=REDUCE_IN_COMPUTE_TYPE).name
            self._variants[handle, split] = Solution(name, handle=bytes(algo))
        return self._variants[handle, split]

    def _fitting(
        self, problem: Problem, workspace_bytes: int, unsplit: Iterable[_Unsplit]
    ) -> dict[str, Solution]:
        """Returns by name the heuristic's choices, then what fits of `unsplit` and its splits."""
        first = self._heuristic(problem, workspace_bytes, FIRST_CHOICES)
        found, fits = {each.name: each for each in first}, self._checker(problem)

        def keep(solution: Solution) -> HeuristicResult | None:
            result = fits(solution.handle)
            if result and (needed := result.workspace_bytes) <= workspace_bytes:
                sized = replace(solution, workspace_bytes=needed) if needed else solution
                found.setdefault(solution.name, sized)
            return result

        for solution, splittable in unsplit:
            if (result := keep(solution)) and splittable:
                for split in self._splits(problem, splittable, result.waves):
                    keep(self._split(solution.handle, splittable, split))
        return found

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        self._matmul(problem)  # refuses a type before its catalogue is made
        if found := self._fitting(problem, workspace_bytes, self._catalog(problem).values()):
            return list(found.values())
        raise Unsupported("no algorithm fits these types, transposes and alignments")

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution] | None:
        first = self._fitting(problem, workspace_bytes, ())
        others = {_SPLIT_IN_NAME.sub("_splitk1_reduce0", n) for n in names if n not in first}
        catalog = self._catalog(problem) if others else {}
        unsplit = [catalog[name] for name in others if name in catalog]
        found = self._fitting(problem, workspace_bytes, unsplit) if unsplit else first
        return [found[name] for name in dict.fromkeys([*names, *first]) if name in found] or None
