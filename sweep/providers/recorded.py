"""This module provides a program's configs, and runs their recorded launches."""

import hashlib
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweep.compiler.code import CompiledCode, CompileFailed, CompileRequest
from sweep.core.errors import Unsupported
from sweep.core.operands import Form
from sweep.core.problem import Problem
from sweep.core.units import format_bytes
from sweep.jit import compiling, launching
from sweep.jit.program import Program
from sweep.jit.recording import Binary, Recording
from sweep.kernels.targets import Target, target_for
from sweep.providers.base import Launch, Provider, Solution
from sweep.providers.compile_hook import GridHook
from sweep.providers.modules import Module, Modules
from sweep.providers.offer import Offer, Requests
from sweep.runtimes.base import Runtime
from sweep.runtimes.gpu import GpuRuntime

# On the CPU, Triton's interpreter runs the launches that this GPU would get. Its fp8 is the CPU's.
INTERPRETED_ARCH = "gfx950"


def target_of(runtime: Runtime) -> Target:
    if runtime.name == "cpu":
        return target_for(INTERPRETED_ARCH)
    return target_for(runtime.device.arch, runtime.device.compute_units)


@dataclass
class _Open:
    offer: Offer
    tables: launching.Tables
    workspace_bytes: int = 0  # that a solution may use
    needed_bytes: dict[str, int] = field(default_factory=dict)  # by prepared solution


class RecordedProvider(Provider):
    """A RecordedProvider offers one program's configs. A subclass sets `program`."""

    records_launches = shares_code_between_sizes = True
    program: Program

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._gpu = runtime if isinstance(runtime, GpuRuntime) else None
        self._modules = self._gpu and Modules(self._gpu)
        self._problems: dict[Problem, _Open] = {}
        # As with our own kernels, graphs are used on NVIDIA's GPUs alone.
        self.capturable = runtime.name == "cuda"  # type: ignore[misc]

    def build(self) -> str:
        return self.program.identity()

    def _open(self, problem: Problem, workspace_bytes: int | None = None) -> _Open:
        if problem not in self._problems:
            offer = Offer(self.program, problem, target_of(self.runtime))
            self._problems[problem] = _Open(offer, launching.Tables(self.runtime))
        if workspace_bytes is not None:
            self._problems[problem].workspace_bytes = workspace_bytes
        return self._problems[problem]

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        return self._open(problem, workspace_bytes).offer.grid

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution] | None:
        offer = self._open(problem, workspace_bytes).offer
        return [*map(offer.named, names), *filter(None, [offer.default])]

    def solution_named(self, problem: Problem, name: str) -> Solution | None:
        return self._open(problem).offer.named(name)

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        return self._open(problem, workspace_bytes).offer.default

    def forms(self, problem: Problem) -> Sequence[Form]:
        return self.program.forms(problem)

    def compile_request(self, problem: Problem, solution: Solution) -> CompileRequest | None:
        if not self._gpu:
            return None
        return self._open(problem).offer.requests.request(problem, solution, solution.name)

    def grid_hook(self, grid: Sequence[Solution]) -> GridHook | None:
        offers = (each.offer for each in self._problems.values() if each.offer.grid is grid)
        return next(offers).requests if self._gpu else None

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        opened = self._open(problem)
        recording = opened.offer.record(solution.handle)
        if self._gpu:
            launch = self._on_gpu(self._gpu, opened, solution, recording)
        else:
            launch = launching.interpreted(recording, opened.tables)
        if (needed_bytes := recording.workspace_bytes) > opened.workspace_bytes:
            raise Unsupported(f"it needs {format_bytes(needed_bytes)} of workspace")
        opened.needed_bytes[solution.name] = needed_bytes
        return launch

    def _on_gpu(
        self, gpu: GpuRuntime, opened: _Open, solution: Solution, recording: Recording
    ) -> Launch:
        offer, used = opened.offer, list[Module]()
        binaries = compiling.decode(solution.code) if solution.code else {}
        if any(call.key not in binaries for call in recording.calls):
            # The problem whose binaries these are gave this config other hints.
            own = Requests(self.program, self.build(), offer.target, offer.problem.id)
            compiled = gpu.codes.get(own.request(offer.problem, solution, solution.name))
            if compiled.failure:
                raise CompileFailed(compiled.failure)
            binaries = compiling.decode(compiled.code)
        is_default = bool(offer.default and offer.default.name == solution.name)
        compiling.require_fit(binaries.values(), offer.target, is_default)

        def load(binary: Binary) -> Any:
            assert self._modules
            key = hashlib.sha256(binary.code).hexdigest()
            used.append(self._modules.get(CompiledCode(key, zlib.compress(binary.code, 0))))
            return gpu.function(used[-1].handle, binary.function)

        launch = launching.on_gpu(recording, binaries, load, gpu, opened.tables)
        for module in used:
            module.users.add(launch)
        return launch

    def workspace_of(self, problem: Problem, solution: Solution) -> int:
        return self._open(problem).needed_bytes.get(solution.name, 0)

    def release(self, problem: Problem) -> None:
        if opened := self._problems.pop(problem, None):
            opened.tables.close()
        if self._modules:
            self._modules.trim()
