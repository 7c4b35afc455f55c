"""One device with its providers, and what is known about it from problem to problem."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sweep.compiler.compiler import DEADLINE_S
from sweep.measure.buffers import Footprint, copies_that_fit
from sweep.measure.watch import Watch
from sweep.providers.base import Provider
from sweep.providers.sparse_lt import Compression
from sweep.runtimes.base import Runtime
from sweep.runtimes.gpu import GpuRuntime
from sweep.settings import Settings
from sweep.workload.problem import Problem
from sweep.workload.workload import Timing

# Libraries allocate too, for their code and their own scratch space.
_USABLE_SHARE = 0.9
# Listing solutions and computing a reference may load gigabytes of code from a slow disk.
_SET_UP_TIMEOUTS = 30


class Probed(NamedTuple):
    """A problem that was probed ran at these rates in bursts, and slowed down by this factor."""

    dtype: str  # of A
    flops_per_us: float
    elements_per_us: float
    slowdown: float


@dataclass
class Station:
    runtime: Runtime
    providers: Sequence[Provider]
    settings: Settings
    watch: Watch = field(default_factory=Watch)
    sharers: int = 1  # processes that draw on this device's memory
    loaded: set[Hashable] = field(default_factory=set)
    loading_s: float = 0.0  # spent on first launches since the last report
    loaded_until_s: float = -math.inf  # when sustained load last ended, on the monotonic clock
    probed: list[Probed] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def footprint(
        self, problem: Problem, timing: Timing, compression: Compression | None = None
    ) -> Footprint:
        validated = self.settings.validate != "off"
        return Footprint(problem, timing.workspace_bytes, validated, compression)

    def rotating_bytes(self, timing: Timing) -> int:
        asked = timing.rotating_bytes
        return self.runtime.default_rotating_bytes if asked is None else asked

    def fit_copies(self, footprints: Sequence[Footprint], wanted: int, subject: object) -> int:
        free_bytes = int(self.runtime.free_bytes() * _USABLE_SHARE / self.sharers)
        copies = copies_that_fit(footprints, wanted, free_bytes)
        if copies < wanted:
            self.notices.append(
                f"{subject}: memory is short, so {copies} of {wanted} rotating copies are used "
                "and caches may flatter the times"
            )
        return copies

    def slowest_launch_s(self, problem: Problem) -> float:
        return (
            problem.flops / self.runtime.slowest_flops_per_s
            + problem.elements / self.runtime.slowest_elements_per_s
        )

    def expect_set_up(self, problem: Problem) -> None:
        allowance_s = _SET_UP_TIMEOUTS * self.settings.launch_timeout_s
        if isinstance(self.runtime, GpuRuntime):
            allowance_s += DEADLINE_S  # a compiler that hangs must be the one that is ended
        self.watch.expect(None, allowance_s + 4 * self.slowest_launch_s(problem))
