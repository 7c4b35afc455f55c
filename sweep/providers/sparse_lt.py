"""This module holds what hipSPARSELt and cuSPARSELt share: plans, compression and the launch."""

import ctypes
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from ctypes import addressof, c_float, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from sweep.core.dtypes import size_of
from sweep.core.errors import DeviceError, OutOfMemory, Unsupported
from sweep.core.operands import Matrix, Operands, Span
from sweep.core.operations.sparse import Sparse
from sweep.core.problem import Problem
from sweep.providers.base import Compression, Launch, Solution
from sweep.providers.kinds import SparseLibrary
from sweep.providers.sparse_rules import Types, epilogue_faults, stride_faults, type_faults
from sweep.runtimes.base import Runtime

# Both libraries number these alike.
_COLUMN_MAJOR, _HALF_SPARSE, _DEFAULT_ALGORITHM = 1, 0, 0
_BATCH_COUNT, _BATCH_STRIDE = 0, 1
_RELU_UPPER_BOUND, _ALPHA_VECTOR, _BIAS_POINTER = 1, 5, 8
_CONFIG_ID, _CONFIG_COUNT = 0, 1
ACTIVATION_SWITCHES = {"none": None, "relu": 0, "clamp": 0, "gelu": 3}
_ALLOCATION_FAILED = 2
_REFUSALS = {3: "an invalid value", 4: "the wrong GPU", 8: "not supported", 10: "not supported"}
_ALIGNMENT_BYTES, _FORM_ALIGNMENT_BYTES = 16, 256
# Room for any of their structs, which the caller owns: 11,024 bytes on AMD, aligned to 16.
_Struct = ctypes.c_longdouble * 689
MATMUL_ARGUMENTS: tuple[Any, ...] = (*[c_void_p] * 10, c_int32)

AlgoSettings = tuple[tuple[int, int], ...]  # an algorithm selection's attributes and their values


@dataclass
class _Selection:
    address: int
    settings: AlgoSettings = ()


@dataclass
class _Plan:
    address: int
    select: Callable[[], None]  # call before each use
    workspace_bytes: int
    compressed_bytes: int
    scratch_bytes: int  # for compressing
    form: int = 0  # where its form starts in `Operands.compressed`


@dataclass
class _Matmul:
    """A _Matmul is a problem in the library's terms."""

    cleanup: ExitStack = field(default_factory=ExitStack)
    structs: list[Any] = field(default_factory=list)  # kept, since they point at each other
    descriptor: int = 0
    # By the attributes that they set. cuSPARSELt takes 0.2 s to make one, so plans share them.
    selections: dict[tuple[int, ...], _Selection] = field(default_factory=dict)
    bias: int = 0
    plans: dict[AlgoSettings, _Plan] = field(default_factory=dict)

    def new_struct(self) -> int:
        self.structs.append(_Struct())
        return addressof(self.structs[-1])


def check(status: int) -> None:
    if status in _REFUSALS:
        raise Unsupported(f"the library refuses it as {_REFUSALS[status]}")
    if status == _ALLOCATION_FAILED:
        raise OutOfMemory("the sparse library cannot allocate")
    if status:
        raise DeviceError(f"the sparse library failed with status {status}")


class SparseLtProvider(SparseLibrary):
    """SparseLtProvider is the base class of the hipSPARSELt and cuSPARSELt providers.

    A `Solution.handle` here is its AlgoSettings. A configuration's number is only a rank within one
    problem, so it is no index, and says nothing of which code is loaded.
    """

    data_types: ClassVar[Mapping[str, int]]
    compute_types: ClassVar[Mapping[str, int]]
    activations: ClassVar[Mapping[str, int | None]]

    def __init__(self, runtime: Runtime) -> None:
        """Opens the library's handle. A subclass calls this once its `_call` works."""
        super().__init__(runtime)
        self._matmuls: dict[Problem, _Matmul] = {}
        self._handle_struct = _Struct()
        self._handle = addressof(self._handle_struct)
        self._call("Init")

    @abstractmethod
    def _call(self, function: str, *arguments: int) -> None:
        """Calls a function, named without its prefix, on the handle, and checks its status."""

    @abstractmethod
    def _destroy(self, kind: str, target: int) -> None:
        """Calls `<kind>Destroy`, if this version has it."""

    @abstractmethod
    def _matmul_function(self) -> Callable[..., int]:
        """Returns the library's `Matmul`, which takes MATMUL_ARGUMENTS."""

    @abstractmethod
    def _types(self) -> Sequence[Types]: ...

    @abstractmethod
    def _faults(self, problem: Problem) -> Iterable[str]:
        """Yields the library's own rules that a problem of known types breaks."""

    def _bias_settings(self, problem: Problem) -> dict[int, Any]:
        return {}

    def _variants(self, problem: Problem) -> dict[str, AlgoSettings]:
        """Returns what can be set beside the configuration, by the suffix of its name."""
        return {}

    def _set(self, kind: str, target: int, settings: Mapping[int, Any]) -> None:
        for attribute, value in settings.items():
            size_bytes = ctypes.sizeof(value)
            self._call(f"{kind}SetAttribute", target, attribute, addressof(value), size_bytes)

    def _untuned(self, problem: Problem, attribute: int) -> int:
        value, selection = c_int32(), self._matmul(problem).selections[()].address
        self._call("MatmulAlgGetAttribute", selection, attribute, addressof(value), 4)
        return value.value

    def _config_count(self, problem: Problem) -> int:
        return self._untuned(problem, _CONFIG_COUNT)

    def _matmul(self, problem: Problem) -> _Matmul:
        if problem not in self._matmuls:
            if problem.sparse == "none":
                raise Unsupported("it takes only 2:4 sparse problems")
            faults = list(type_faults(problem, self._types())) or [
                *self._faults(problem),
                *stride_faults(problem),
                *epilogue_faults(problem, self.activations),
            ]
            if faults:
                raise Unsupported("; ".join(faults))
            matmul = _Matmul()
            with ExitStack() as on_failure:
                on_failure.callback(matmul.cleanup.close)
                self._describe(problem, matmul)
                on_failure.pop_all()
            self._matmuls[problem] = matmul
        return self._matmuls[problem]

    def _describe(self, problem: Problem, matmul: _Matmul) -> None:
        with _about("the layout of its matrices"):
            matrices = [self._matrix(problem, operand, matmul) for operand in "abcd"]
        matmul.descriptor = matmul.new_struct()
        transposes = int(problem.trans_a != "N"), int(problem.trans_b != "N")
        compute = self.compute_types[problem.compute_type]
        with _about("these types with these transposes"):
            self._call("MatmulDescriptorInit", matmul.descriptor, *transposes, *matrices, compute)
        with _about("this epilogue with these types"):
            self._set("MatmulDesc", matmul.descriptor, self._epilogue(problem, matmul))
        with _about(f"no kernel fits on {self.runtime.device.arch}"):
            self._selection(matmul, ())

    def _matrix(self, problem: Problem, operand: str, matmul: _Matmul) -> int:
        dtype, rows, cols, ld, stride, batch = problem.layout(operand)
        target = matmul.new_struct()
        shape = rows, cols, ld, _ALIGNMENT_BYTES, self.data_types[dtype], _COLUMN_MAJOR
        if operand == problem.sparse:
            self._call("StructuredDescriptorInit", target, *shape, _HALF_SPARSE)
        else:
            self._call("DenseDescriptorInit", target, *shape)
        matmul.cleanup.callback(self._destroy, "MatDescriptor", target)
        if batch > 1:
            batching = {_BATCH_COUNT: c_int32(batch), _BATCH_STRIDE: c_int64(stride)}
            self._set("MatDesc", target, batching)
        return target

    def _epilogue(self, problem: Problem, matmul: _Matmul) -> dict[int, Any]:
        settings: dict[int, Any] = {}
        if (switch := self.activations[problem.activation]) is not None:
            settings[switch] = c_int32(1)
        if problem.activation == "clamp":
            settings[_RELU_UPPER_BOUND] = c_float(problem.clamp_bounds[1])
        if problem.alpha_vector:
            settings[_ALPHA_VECTOR] = c_int32(1)
        if problem.bias_type:
            # A plan may copy the descriptor, so the bias cannot rotate. Its address is fixed.
            matmul.bias = self.runtime.allocate(problem.m * size_of(problem.bias_type))
            matmul.cleanup.callback(self.runtime.free, matmul.bias)
            settings |= {_BIAS_POINTER: c_void_p(matmul.bias)} | self._bias_settings(problem)
        return settings

    def _selection(self, matmul: _Matmul, attributes: tuple[int, ...]) -> _Selection:
        if attributes not in matmul.selections:
            address = matmul.new_struct()
            self._call("MatmulAlgSelectionInit", address, matmul.descriptor, _DEFAULT_ALGORITHM)
            matmul.cleanup.callback(self._destroy, "MatmulAlgSelection", address)
            matmul.selections[attributes] = _Selection(address)
        return matmul.selections[attributes]

    def _select(self, selection: _Selection, settings: AlgoSettings) -> None:
        """Puts a plan's settings in its shared selection, which the plan reads on every use."""
        if selection.settings != settings:
            selection.settings = ()  # in case only some are taken
            values = {name: c_int32(value) for name, value in settings}
            self._set("MatmulAlg", selection.address, values)
            selection.settings = settings

    def _plan(self, problem: Problem, settings: AlgoSettings) -> _Plan:
        matmul = self._matmul(problem)
        if settings not in matmul.plans:
            selection = self._selection(matmul, tuple(name for name, _ in settings))
            select, plan = partial(self._select, selection, settings), matmul.new_struct()
            select()
            self._call("MatmulPlanInit", plan, matmul.descriptor, selection.address)
            matmul.cleanup.callback(self._destroy, "MatmulPlan", plan)
            workspace, compressed, scratch = c_size_t(), c_size_t(), c_size_t()
            self._call("MatmulGetWorkspace", plan, addressof(workspace))
            self._call("SpMMACompressedSize", plan, addressof(compressed), addressof(scratch))
            matmul.plans[settings] = _Plan(
                plan, select, workspace.value, compressed.value, scratch.value
            )
        return matmul.plans[settings]

    def _fits(self, problem: Problem, solution: Solution, workspace_bytes: int) -> bool:
        # Planning runs nothing, so a setting that it fails on says nothing against the device.
        with suppress(Unsupported, DeviceError):
            return self._plan(problem, solution.handle).workspace_bytes <= workspace_bytes
        return False

    def _faulty_configs(self, problem: Problem) -> range:
        """Returns the configurations that are known to be wrong, and are not offered."""
        return range(0)

    def withheld(self, problem: Problem) -> str:
        if not (configs := self._faulty_configs(problem)):
            return ""
        return (
            f"{self.name}'s configurations from {configs[0]} on are not tried on such problems, "
            "since they are right only on the matrix that their own plan compressed last"
        )

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        solution = Solution(f"config={self._untuned(problem, _CONFIG_ID)}", handle=())
        return solution if self._fits(problem, solution, workspace_bytes) else None

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        untuned, variants = self._untuned(problem, _CONFIG_ID), self._variants(problem)
        candidates, faulty = [], self._faulty_configs(problem)
        for config in range(self._config_count(problem)):
            if config != untuned and config in faulty:
                continue
            name, chosen = f"config={config}", ((_CONFIG_ID, config),)
            candidates.append(Solution(name, handle=() if config == untuned else chosen))
            for suffix, more in variants.items():
                candidates.append(Solution(f"{name},{suffix}", handle=chosen + more))
        if found := [each for each in candidates if self._fits(problem, each, workspace_bytes)]:
            return found
        raise Unsupported(f"none of its {len(candidates)} configurations fits it and the workspace")

    def compression(self, problem: Problem, solutions: Sequence[Solution]) -> Compression:
        """Returns the compression for these solutions. Those that compress alike share a form."""
        matmul, runtime = self._matmul(problem), self.runtime
        plans = [self._plan(problem, solution.handle) for solution in solutions]
        form_bytes = max(plan.compressed_bytes for plan in plans)
        form_bytes += -form_bytes % _FORM_ALIGNMENT_BYTES
        forms = self._sort_into_forms(problem, plans, form_bytes)

        def compress(operands: Operands) -> None:
            assert operands.compressed
            pruned = getattr(operands, problem.sparse).address
            with self._scratch(forms) as scratch:
                for plan in forms:
                    target = Span(operands.compressed.address + plan.form, form_bytes)
                    self._compress(plan, pruned, target, scratch)
            if bias := operands.bias:
                runtime.copy(matmul.bias, Span(bias.address, bias.layout.span_bytes))

        return Compression(problem.sparse, len(forms) * form_bytes, form_bytes, compress)

    def _sort_into_forms(
        self, problem: Problem, plans: list[_Plan], form_bytes: int
    ) -> list[_Plan]:
        """Returns one plan per form. NVIDIA does not promise a single form, so each is tried."""
        if len(plans) == 1:
            return plans
        layout, arithmetic = problem.layout(problem.sparse), self.runtime.arithmetic
        forms: dict[int, _Plan] = {}
        with (
            self._memory(layout.span_bytes) as pruned,
            self._memory(form_bytes) as target,
            self._scratch(plans) as scratch,
        ):
            arithmetic.fill(sample := Matrix(pruned.address, layout), 100, 0)
            Sparse(problem).prune(arithmetic, sample)
            for plan in plans:
                self._compress(plan, pruned.address, target, scratch)
                plan.form = len(forms) * form_bytes
                plan.form = forms.setdefault(arithmetic.checksum(target), plan).form
        return list(forms.values())

    def _compress(self, plan: _Plan, pruned: int, target: Span, scratch: Span) -> None:
        for span in target, scratch:
            self.runtime.set_bytes(span, 0)  # a form has padding, which the library leaves alone
        stream = self.runtime.stream
        plan.select()
        with _about("compressing the sparse matrix"):
            self._call(
                "SpMMACompress", plan.address, pruned, target.address, scratch.address, stream
            )

    def _scratch(self, plans: Iterable[_Plan]) -> AbstractContextManager[Span]:
        return self._memory(max(_ALIGNMENT_BYTES, *(plan.scratch_bytes for plan in plans)))

    @contextmanager
    def _memory(self, size_bytes: int) -> Iterator[Span]:
        address = self.runtime.allocate(size_bytes)
        try:
            yield Span(address, size_bytes)
        finally:
            self.runtime.synchronize()
            self.runtime.free(address)

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        plan, call = self._plan(problem, solution.handle), self._matmul_function()
        alpha, beta = c_float(problem.alpha), c_float(problem.beta)  # whatever the compute type
        stream = c_void_p(self.runtime.stream)

        def launch(operands: Operands) -> None:
            assert operands.compressed
            a, b, c, d, _, workspace = operands[:6]
            sparse = operands.compressed.address + plan.form
            factors = (sparse, b.address) if problem.sparse == "a" else (a.address, sparse)
            scale = operands.alpha_vector.address if operands.alpha_vector else addressof(alpha)
            plan.select()
            check(
                call(
                    self._handle, plan.address, scale, *factors, addressof(beta),
                    c.address, d.address, workspace.address, addressof(stream), 1,
                )
            )  # fmt: skip

        return launch

    def release(self, problem: Problem) -> None:
        if matmul := self._matmuls.pop(problem, None):
            matmul.cleanup.close()


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except Unsupported as refusal:
        raise Unsupported(f"{subject}: {refusal}") from refusal
