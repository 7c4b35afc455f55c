"""This module holds the state that a measuring process keeps from one problem to the next."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sweep.compiler.compiler import DEADLINE_S
from sweep.core.operands import Form
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.workload import Timing
from sweep.providers.base import Compression, Provider
from sweep.runtimes.base import Runtime
from sweep.worker.operands.footprint import Footprint, copies_that_fit
from sweep.worker.watchdog import Watchdog

# Libraries allocate too, for their code and their own scratch space.
_USABLE_SHARE = 0.9
# Listing solutions and computing a reference may load gigabytes of code from a slow disk.
_SET_UP_TIMEOUTS = 30


class Probed(NamedTuple):
    """Probed records a problem's rates in bursts, and its slowdown under sustained load."""

    dtype: str  # of A
    flops_per_us: float
    elements_per_us: float
    slowdown: float


@dataclass
class DeviceContext:
    """A DeviceContext is one open device: its runtime, its providers, and what is known of it."""

    runtime: Runtime
    providers: Sequence[Provider]
    settings: Settings
    watchdog: Watchdog = field(default_factory=Watchdog)
    sharers: int = 1  # processes that draw on this device's memory
    loaded: set[Hashable] = field(default_factory=set)  # (key, problem kind) whose code is loaded
    users: Counter[Problem] = field(default_factory=Counter)  # of each open problem or member
    loading_s: float = 0.0  # spent on first launches since the last reply
    sustained_until_s: float = -math.inf  # when sustained load last ended, on the monotonic clock
    probed: list[Probed] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def footprint(
        self,
        problem: Problem,
        timing: Timing,
        compression: Compression | None = None,
        forms: Sequence[Form] = (),
        spare_bytes: int = 0,
    ) -> Footprint:
        validated = self.settings.validate != "off"
        return Footprint(
            problem, timing.workspace_bytes, validated, compression, forms, spare_bytes
        )

    def rotating_bytes(self, timing: Timing) -> int:
        if timing.rotating_bytes is None:
            return max(self.runtime.default_rotating_bytes, timing.least_rotating_bytes or 0)
        return timing.rotating_bytes

    def fit_copies(self, footprints: Sequence[Footprint], wanted: int, subject: object) -> int:
        """Returns how many rotating copies fit in memory, with a notice if that is too few."""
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

    def expect_set_up(
        self, problem: Problem, key: str | None = None, index: int | None = None
    ) -> None:
        """Sets the deadline for setting a problem up or, given its key, a solution."""
        allowance_s = _SET_UP_TIMEOUTS * self.settings.launch_timeout_s
        if any(each.compiles_kernels for each in self.providers):
            allowance_s += DEADLINE_S  # a compiler that hangs must be the one that is ended
        allowance_s += sum(each.compiling_s(problem) for each in self.providers)
        self.watchdog.expect(key, allowance_s + 4 * self.slowest_launch_s(problem), index=index)
