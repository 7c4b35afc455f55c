"""This module simulates a device without memory, whose launches take their recorded times."""

import hashlib
import random
from collections.abc import Sequence
from itertools import cycle, islice

from sweep.app.replay.recording import Recording
from sweep.core.errors import Unsupported
from sweep.core.operands import Matrix, Operands, Span
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import solution_key, split_key
from sweep.providers import kind_of
from sweep.providers.base import Launch, Provider, Solution
from sweep.runtimes.base import Burst, Device
from sweep.runtimes.cpu import CpuRuntime
from sweep.runtimes.cpu_arithmetic import CpuArithmetic
from sweep.worker.context import DeviceContext

_ARCH = ""


class _NoData(CpuArithmetic):
    def fill(self, matrix: Matrix, amplitude: float, seed: int) -> None:
        pass

    def fill_scales(self, scales: Matrix, low: float, high: float, seed: int) -> None:
        pass

    def prune(self, matrix: Matrix, k_is_row: bool) -> None:
        pass

    def write(self, matrix: Matrix, values: object) -> None:
        pass

    def pack(self, plain: Matrix, packed: Matrix) -> None:
        pass


class _Player(CpuRuntime):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.device = Device("replay", recording.name, _ARCH, recording.compute_units, 0)
        self.arithmetic, self.clock_us = _NoData(), 0.0

    def allocate(self, size_bytes: int) -> int:
        return 0

    def free(self, address: int) -> None:
        pass

    def free_bytes(self) -> int:
        return 2**128

    def set_bytes(self, span: Span, value: int) -> None:
        pass

    def time_us(self, bursts: Sequence[Burst]) -> list[float]:
        times_us = []
        for burst in bursts:
            self.clock_us = 0.0
            burst.enqueue()
            times_us.append(self.clock_us)
        return times_us


class _Recorded(Provider):
    keeps_code_loaded = runs_moe = runs_groups = True

    def __init__(self, player: _Player, recording: Recording, seed: int) -> None:
        super().__init__(player)
        self._player, self._recording, self._seed = player, recording, seed
        self._original = {problem.for_arch(_ARCH): problem for problem in recording.cells}

    def build(self) -> str:
        by_id = {problem.id: cells for problem, cells in self._recording.cells.items()}
        return hashlib.sha256(repr(by_id).encode()).hexdigest()[:16]

    def _own(self, keys: Sequence[str]) -> list[Solution]:
        return [Solution(name) for provider, name in map(split_key, keys) if provider == self.name]

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        return self._own(list(self._recording.cells[self._original[problem]]))

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        return next(
            iter(self._own([self._recording.defaults.get(self._original[problem], "")])), None
        )

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        key = solution_key(self.name, solution.name)
        if isinstance(cell := self._recording.cells[self._original[problem]][key], str):
            raise Unsupported(cell)
        # In their recorded order, which keeps the noise's runs, from a place that the seed picks.
        start = random.Random(f"{self._seed} {key}").randrange(len(cell)) if cell[1:] else 0
        samples_us = islice(cycle(cell), start, None)

        def launch(operands: Operands) -> None:
            self._player.clock_us += next(samples_us)

        return launch


def replay_context(recording: Recording, settings: Settings) -> DeviceContext:
    player = _Player(recording)
    offers = {
        (split_key(key)[0], problem.sparse != "none")
        for problem, cells in recording.cells.items()
        for key in cells
    }
    # Compiling is most of a Triton search's cost, and the replay chooses as that search would.
    is_triton = any("num_warps" in next(iter(cells)) for cells in recording.cells.values() if cells)
    providers = []
    for name in sorted({name for name, _ in offers}):
        # A dense vendor's solutions of a sparse problem were timed for comparison only.
        kind = kind_of(name)
        is_sparse = (name, False) not in offers and (kind.is_sparse or not kind.is_library)
        members = {"name": name, "is_sparse": is_sparse, "shares_code_between_sizes": is_triton}
        recorded = type(name, (_Recorded, kind), members)
        providers.append(recorded(player, recording, settings.seed))
    return DeviceContext(player, providers, settings)
