"""One problem set up on one device, ready to have any of its solutions checked or timed."""

import math
import time
from collections import abc
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice
from statistics import median

from sweep.compiler.builds import CompileFailed
from sweep.errors import DeviceError, Unsupported, describe
from sweep.measure.buffers import Buffers, copies_wanted, require_measurable
from sweep.measure.lineup import Lineup, Shortlist
from sweep.measure.station import Station
from sweep.measure.validator import Validator
from sweep.providers.base import Launch
from sweep.providers.generator import Generator
from sweep.providers.sparse_lt import Compression, SparseLtProvider
from sweep.runtimes.base import Burst, Graph, Operands
from sweep.trials import Failure, Trial
from sweep.workload.problem import Problem
from sweep.workload.spaces import KernelSpace
from sweep.workload.workload import Favourite, Timing

# How much slower an honest launch may be than its own last time, or than the default's.
_SLOWDOWN_OF_ITSELF, _SLOWDOWN_OF_DEFAULT = 20, 100
# The first launch of all also starts the library.
_FIRST_LAUNCH_TIMEOUTS = 3
# Up to about this size a GEMM lasts microseconds. A cold instruction cache and the gap between
# two launches are then a large part of its time, and timing takes care to leave both out.
_BRIEF_FLOPS, _BRIEF_ELEMENTS = 2**32, 12_000_000
_LEAST_LAUNCHES_PER_GRAPH = 8
_MOST_COPIES_PER_GRAPH = 512  # each costs the host a launch to capture

Turn = tuple[str, int]  # a solution's key, and how many launches to time together


class SolutionFailed(Exception):
    """A solution has failed in the middle of a block, or of a verification."""

    def __init__(self, key: str, failure: Failure) -> None:
        self.key, self.failure = key, failure


class Bench:
    """Raises Unsupported or OutOfMemory if the problem cannot run here at all."""

    def __init__(
        self,
        station: Station,
        problem: Problem,
        timing: Timing,
        copies: int | None = None,
        weighing: bool = False,  # the default alone, unchecked
        spaces: tuple[KernelSpace, ...] = (),
        from_rocblas: bool = False,
        favourites: tuple[Favourite, ...] = (),
        shortlist: Shortlist | None = None,  # in place of every solution
        validates: bool = True,  # unless the settings say never
    ) -> None:
        self.station, self._runtime, self.timing = station, station.runtime, timing
        self.problem = problem = problem.for_arch(station.runtime.device.arch)
        self.failures: dict[str, Failure] = {}
        self.careful = False  # after a fault, solutions run one at a time so that blame is exact
        self.yardstick: str | None = None  # a solution known to work
        self._launches: dict[str, Launch] = {}
        self._latest_us: dict[str, float] = {}
        self._graphs: dict[str, tuple[int, Graph]] = {}  # for `sustain`, with their launches
        self._launched: set[str] = set()
        self._slowest_s = station.slowest_launch_s(problem)
        self._flush_us = 0.0
        small = problem.flops <= _BRIEF_FLOPS and problem.elements <= _BRIEF_ELEMENTS
        self._brief = small and self._runtime.asynchronous and not timing.flush
        require_measurable(problem)
        station.expect_set_up(problem)
        with ExitStack() as cleanup:
            for provider in station.providers:
                cleanup.callback(provider.release, problem)
            asked = problem, timing.workspace_bytes, station.settings.deny, weighing, spaces
            self.lineup = Lineup(station.providers, *asked, from_rocblas, favourites, shortlist)
            station.notices += self.lineup.notices
            self.buffers = self._allocate(copies)
            cleanup.callback(self.buffers.close)
            self.validator = None
            if station.settings.validate != "off" and validates and not weighing:
                self.validator = Validator(self._runtime, problem, self.buffers)
            self._runtime.synchronize()
            self._cleanup = cleanup.pop_all()
        self._rotation = map(self.buffers.operands, cycle(range(self.buffers.copies)))
        if timing.flush:
            self._flush_us = self._time_flush_us()

    def _compression(self) -> Compression | None:
        listed = self.lineup.listed.values()
        for provider in self.station.providers:
            if isinstance(provider, SparseLtProvider) and (
                own := [solution for owner, solution in listed if owner is provider]
            ):
                return provider.compression(self.problem, own)
        return None

    def _allocate(self, copies: int | None) -> Buffers:
        footprint = self.station.footprint(self.problem, self.timing, self._compression())
        if copies is None:
            wanted = copies_wanted([footprint], self.station.rotating_bytes(self.timing))
            copies = self.station.fit_copies([footprint], wanted, self.problem)
        return Buffers(self._runtime, self.problem, footprint, copies, self.station.settings.seed)

    def _time_flush_us(self) -> float:
        if self._runtime.flush_notice:
            self.station.notices.append(self._runtime.flush_notice)

        def flush_ten_times() -> None:
            for _ in range(10):
                self._runtime.flush_instruction_cache()

        return median(self._runtime.time_us([Burst(flush_ten_times, lambda: None)] * 9)) / 10

    def close(self) -> None:
        self.station.expect_set_up(self.problem)
        self._runtime.synchronize()
        for _, graph in self._graphs.values():
            graph.destroy()
        self._cleanup.close()

    def announce(self, key: str, launches: int = 1, alone: bool = True) -> None:
        """Tell the watch what is about to run, and how long it may honestly take."""
        allowance_s = self.station.settings.launch_timeout_s
        if key in self._latest_us:
            launch_s = _SLOWDOWN_OF_ITSELF * self._latest_us[key] / 1e6
        else:
            default_s = self._latest_us.get(self.yardstick or "", 0) / 1e6
            launch_s = max(self._slowest_s, _SLOWDOWN_OF_DEFAULT * default_s)
            allowance_s *= 1 if self._launched else _FIRST_LAUNCH_TIMEOUTS
        self.station.watch.expect(key, allowance_s + launches * launch_s, alone)

    def _compiled(self, key: str) -> bool:
        """Get a solution's code, before the clock of its first launch starts."""
        if key not in self._launches and key not in self.failures and key in self.lineup.listed:
            provider, solution = self.lineup.listed[key]
            if isinstance(provider, Generator):
                self.station.expect_set_up(self.problem)
                try:
                    provider.compile(self.problem, solution)
                except CompileFailed as failure:
                    self.failures[key] = Failure("compile_failed", str(failure))
                except Unsupported as refusal:
                    self.failures[key] = Failure("unsupported", str(refusal))
        return key not in self.failures

    def launcher(self, key: str) -> Launch:
        if key not in self._launches:
            provider, solution = self.lineup.find(key)
            self._launches[key] = provider.prepare(self.problem, solution)
        return self._launches[key]

    def step(self, key: str) -> Callable[[], None]:
        """A function that launches the solution once, on the next copy of the operands."""
        launch = self.launcher(key)
        return lambda: launch(next(self._rotation))

    def _enqueue(self, key: str, operands: Iterable[Operands], flush: bool = False) -> None:
        """Launch once per set of operands, and record a failure that spares the process."""
        if key in self.failures:
            return
        try:
            launch = self.launcher(key)
            for each in operands:
                if flush:
                    self._runtime.flush_instruction_cache()
                launch(each)
        except Unsupported as refusal:
            self.failures[key] = Failure("unsupported", str(refusal))
        except Exception as error:
            # A poisoned context fails whatever comes next, so look whether the device still works.
            if key == self.yardstick:
                raise
            self._prove_healthy(error)
            self.failures[key] = Failure("crashed", describe(error))
        self._launched.add(key)

    def _prove_healthy(self, cause: Exception | None = None) -> None:
        try:
            if self.yardstick:
                self.launcher(self.yardstick)(next(self._rotation))
            self._runtime.synchronize()
        except Exception as error:
            raise DeviceError(describe(cause or error)) from error

    def check(self, keys: Iterable[str]) -> None:
        """Validate solutions one at a time. Without validation, only load them."""
        if not self.validator:
            self.load(keys)
            return
        self.station.expect_set_up(self.problem)
        self.validator.repair()
        for key in filter(self._compiled, keys):
            self.announce(key)
            if fault := self.validator.fault(lambda operands: self._enqueue(key, [operands])):  # noqa: B023
                self.failures.setdefault(key, Failure("wrong", fault))
            if self.careful and key != self.yardstick:
                self._prove_healthy()
                self.validator.repair()

    def load(self, keys: Iterable[str]) -> None:
        """Launch, untimed, those whose code may not be loaded: a first launch is no measure."""
        kind, loaded = self.problem.kind, self.station.loaded
        for key in keys:
            if key in self._launched or (key, kind) in loaded:
                continue
            started_s = time.monotonic()
            self.warm(key, 1)
            if key not in self.failures and self.lineup.find(key)[0].keeps_code_loaded:
                loaded.add((key, kind))
                self.station.loading_s += time.monotonic() - started_s

    def warm(self, key: str, launches: int) -> None:
        if not self._compiled(key):
            return
        # In steps, so that a solution which hangs does not get the allowance of all its launches.
        for step in _steps(launches, 32):
            self.announce(key, step)
            self._enqueue(key, islice(self._rotation, step))
            self._runtime.synchronize()
        if self.careful and key != self.yardstick:
            self._prove_healthy()

    def time_us(self, turns: Sequence[Turn]) -> list[float]:
        """Microseconds per launch for each turn. Those of `failures` mean nothing."""
        totals_us = [0.0] * len(turns)
        for group in self._groups(turns):
            alone = len(group) == 1 or not self._runtime.asynchronous
            with ExitStack() as graphs:
                bursts = [self._burst(key, launches, alone, graphs) for _, key, launches in group]
                times_us = self._runtime.time_us(bursts)
            for (turn, key, launches), burst_us in zip(group, times_us, strict=True):
                totals_us[turn] += burst_us
                self._latest_us[key] = burst_us / launches
            if self.careful:
                self._prove_healthy()
        return [
            self._without_flush_us(total_us / launches)
            for total_us, (_, launches) in zip(totals_us, turns, strict=True)
        ]

    def _without_flush_us(self, time_us: float) -> float:
        """The flush is measured apart and subtracted, as hipblaslt-bench does."""
        return max(time_us - self._flush_us, time_us / 100, 1e-3)

    def _is_capturable(self, key: str) -> bool:
        can_capture = self._runtime.asynchronous and not self.timing.flush
        return can_capture and key not in self.failures and self.lineup.find(key)[0].capturable

    def sustain(self, key: str) -> tuple[int, abc.Generator[float, None, None]]:
        """The launches in a slice, and the microseconds per launch of slice after slice."""
        if key not in self._latest_us:
            self.time_us([(key, 1)])
        launches = math.ceil(self._runtime.slice_us / self._latest_us[key])
        launches = min(launches, self._runtime.most_launches_per_slice)

        def enqueue() -> None:
            self._enqueue(key, islice(self._rotation, launches), self.timing.flush)

        if key not in self._graphs and self._is_capturable(key):
            # This graph is replayed, so it has to go through every copy of the operands.
            copies = min(self.buffers.copies, _MOST_COPIES_PER_GRAPH)
            launches = math.ceil(launches / copies) * copies
            self.announce(key, launches)
            self._graphs[key] = launches, self._runtime.capture(enqueue)
        launches, graph = self._graphs.get(key, (launches, None))
        # The end of the previous block may still be running, unless the device is awaited.
        alone = self.careful or not self._runtime.asynchronous
        if self.careful:
            self._prove_healthy()
        announce = partial(self.announce, key, launches, alone)
        burst = Burst(graph.launch if graph else enqueue, announce)

        def slices_us() -> abc.Generator[float, None, None]:
            with closing(self._runtime.sustain(burst)) as times_us:
                for time_us in times_us:
                    self.require_working([key])
                    yield self._without_flush_us(time_us / launches)

        return launches, slices_us()

    def _burst(self, key: str, launches: int, alone: bool, graphs: ExitStack) -> Burst:
        def enqueue(count: int = launches) -> None:
            self._enqueue(key, islice(self._rotation, count), self.timing.flush)

        announce = partial(self.announce, key, launches, alone)
        # The lead-in brings the code into the instruction cache.
        lead_in = partial(enqueue, 1) if self._brief else None
        if launches < _LEAST_LAUNCHES_PER_GRAPH or not self._is_capturable(key):
            return Burst(enqueue, announce, lead_in)
        # A new graph for every turn: replaying one would reuse its operands, and so the caches.
        announce()
        graph = self._runtime.capture(enqueue)
        graphs.callback(graph.destroy)
        return Burst(graph.launch, announce, lead_in)

    def _groups(self, turns: Sequence[Turn]) -> Iterator[list[tuple[int, str, int]]]:
        """Cut the turns into groups that fit the device's queue."""
        entries_per_launch = 2 if self.timing.flush else 1
        depth, entries_per_turn = self._runtime.queue_depth, 3 if self._brief else 1
        group: list[tuple[int, str, int]] = []
        entries = 0
        for turn, (key, launches) in enumerate(turns):
            for step in _steps(launches, (depth - entries_per_turn) // entries_per_launch):
                needed = step * entries_per_launch + entries_per_turn
                if group and (self.careful or entries + needed > depth):
                    yield group
                    group, entries = [], 0
                group.append((turn, key, step))
                entries += needed
        if group:
            yield group

    def failed_trial(self, key: str, stage: str) -> Trial:
        return Trial(key, stage, *self.failures[key], solution_index=self.lineup.index(key))

    def require_working(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key in self.failures:
                raise SolutionFailed(key, self.failures[key])

    def working(self, keys: Collection[str]) -> list[str]:
        return [key for key in keys if key not in self.failures]


def _steps(total: int, largest: int) -> list[int]:
    return [min(largest, total - done) for done in range(0, total, largest)]
