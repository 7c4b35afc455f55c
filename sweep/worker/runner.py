"""This module launches one problem's solutions on a device, to check them and to time them."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from statistics import median

from sweep.compiler.code import CompileFailed
from sweep.core.errors import DeviceError, Unsupported, describe
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.operands import Operands
from sweep.core.operations.extremes import describe_scales, extreme_scales
from sweep.core.problem import Problem
from sweep.core.trials import Failure, Trial
from sweep.core.workload import Timing, WarmStart
from sweep.messages import Fault
from sweep.providers.base import Compression, Launch, Provider
from sweep.providers.groups import providers_for
from sweep.runtimes.base import Burst, Graph
from sweep.worker.candidates import CandidateSet, Shortlist, provider_error
from sweep.worker.context import DeviceContext
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.footprint import copies_wanted
from sweep.worker.operands.validator import Validator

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
    """SolutionFailed is raised when a solution fails during a block or a verification."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class ProblemRunner:
    """A ProblemRunner is one problem set up on one device, ready to check or time any solution.

    It owns the problem's candidates, buffers and validator, and collects `failures` by key.
    Creating it raises Unsupported or OutOfMemory if the problem cannot run here at all.
    """

    def __init__(
        self,
        context: DeviceContext,
        problem: Problem,
        timing: Timing,
        copies: int | None = None,
        default_only: bool = False,  # lists the default alone, and does not validate it
        spaces: tuple[KernelSpace, ...] = (),
        rocblas_share: float = 0.0,
        warm_starts: tuple[WarmStart, ...] = (),
        shortlist: Shortlist | None = None,  # in place of every solution
        validates: bool = True,  # unless the settings say never
    ) -> None:
        self.context, self._runtime, self.timing = context, context.runtime, timing
        self.problem = problem = problem.for_arch(context.runtime.device.arch)
        self.failures: dict[str, Failure] = {}
        self.one_at_a_time = False  # after a fault, so that the next one's cause is certain
        self.baseline: str | None = None  # the default, once it is known to work
        self._launches: dict[str, Launch] = {}
        self._latest_us: dict[str, float] = {}
        self._graphs: dict[str, tuple[int, Graph]] = {}  # for `sustain`, with their launches
        self._launched: set[str] = set()
        self._slowest_s = context.slowest_launch_s(problem)
        self._flush_us = 0.0
        small = problem.flops <= _BRIEF_FLOPS and problem.elements <= _BRIEF_ELEMENTS
        self._brief = small and self._runtime.asynchronous and not timing.flush
        problem.operation.require_measurable()
        context.expect_set_up(problem)
        with ExitStack() as cleanup:
            providers = providers_for(problem, context.providers)
            context.users.update(dict.fromkeys((problem, *problem.parts), 1))
            cleanup.callback(self._release, providers)
            self.candidates = CandidateSet(
                providers,
                problem,
                timing.workspace_bytes,
                context.settings.deny,
                default_only=default_only,
                spaces=spaces,
                rocblas_share=rocblas_share,
                warm_starts=warm_starts,
                shortlist=shortlist,
            )
            context.notices += self.candidates.notices
            self.buffers = self._allocate(copies)
            cleanup.callback(self.buffers.close)
            for provider in providers:
                provider.take_operands(map(self.buffers.operands, range(self.buffers.copies)))
            self.validator = None
            if context.settings.validate != "off" and validates and not default_only:
                self.validator = Validator(self._runtime, problem, self.buffers)
            self._runtime.synchronize()
            self._cleanup = cleanup.pop_all()
        self._rotation = map(self.buffers.operands, cycle(range(self.buffers.copies)))
        if timing.flush:
            self._flush_us = self._time_flush_us()

    def _release(self, providers: Sequence[Provider]) -> None:
        """Has the providers drop the problem and its members, unless an open problem shares one."""
        context = self.context
        for problem in dict.fromkeys((self.problem, *self.problem.parts)):
            context.users -= Counter([problem])
            if problem in context.users and not problem.members:
                continue
            for provider in providers if problem.members else context.providers:
                try:
                    provider.release(problem)
                except Exception as error:
                    context.notices.append(f"{provider.name}: {provider_error(provider, error)}")

    def _compression(self) -> Compression | None:
        listed = self.candidates.listed.values()
        for provider in self.context.providers:
            own = [each for owner, each in listed if owner is provider]
            if own and (compression := provider.compression(self.problem, own)):
                return compression
        return None

    def _allocate(self, copies: int | None) -> Buffers:
        offering = self.candidates.offering()
        forms = list(dict.fromkeys(form for each in offering for form in each.forms(self.problem)))
        spare_bytes = max(each.spare_output_bytes(self.problem) for each in offering)
        footprint = self.context.footprint(
            self.problem, self.timing, self._compression(), forms, spare_bytes
        )
        if copies is None:
            wanted = copies_wanted([footprint], self.context.rotating_bytes(self.timing))
            copies = self.context.fit_copies([footprint], wanted, self.problem)
        return Buffers(self._runtime, self.problem, footprint, copies, self.context.settings.seed)

    def _time_flush_us(self) -> float:
        if self._runtime.flush_notice:
            self.context.notices.append(self._runtime.flush_notice)

        def flush_ten_times() -> None:
            for _ in range(10):
                self._runtime.flush_instruction_cache()

        return median(self._runtime.time_us([Burst(flush_ten_times, lambda: None)] * 9)) / 10

    def close(self) -> None:
        self.context.expect_set_up(self.problem)
        self._runtime.synchronize()
        for _, graph in self._graphs.values():
            graph.destroy()
        self._cleanup.close()

    def announce(self, key: str, launches: int = 1, alone: bool = True) -> None:
        """Tells the watchdog what is about to run, and how long it may take if it is not hung."""
        allowance_s = self.context.settings.launch_timeout_s
        if key in self._latest_us:
            launch_s = _SLOWDOWN_OF_ITSELF * self._latest_us[key] / 1e6
        else:
            default_s = self._latest_us.get(self.baseline or "", 0) / 1e6
            launch_s = max(self._slowest_s, _SLOWDOWN_OF_DEFAULT * default_s)
            allowance_s *= 1 if self._launched else _FIRST_LAUNCH_TIMEOUTS
        allowance_s += launches * launch_s
        self.context.watchdog.expect(key, allowance_s, alone, self.candidates.index(key))

    def _prepare(self, key: str) -> bool:
        """Compiles and prepares a solution, once, and says whether it works so far.

        This comes before any timing, and has the deadline of a set-up and not that of a launch.
        """
        if key not in self._launches and key not in self.failures:
            self.context.expect_set_up(self.problem, key, self.candidates.index(key))
            try:
                provider, solution = self.candidates.find(key)
                request = provider.compile_request(self.problem, solution)
                if request and not request.batch:  # a fork comes built, with the task
                    compiled = self._runtime.codes.get(request)
                    if compiled.failure:
                        raise CompileFailed(compiled.failure)
                    solution = replace(solution, code=compiled.code)
                launch = provider.prepare(self.problem, solution)
                if provider.compiles_at_launch:
                    launch(self.buffers.operands(0))
                self._launches[key] = launch
            except Exception as error:
                self._record_failure(key, error)
        return key not in self.failures

    def step(self, key: str) -> Callable[[], None]:
        """Returns a function that launches the solution once, on the next copy of the operands."""
        self._prepare(key)
        self.require_working([key])
        launch = self._launches[key]
        return lambda: launch(next(self._rotation))

    def _enqueue(self, key: str, operands: Iterable[Operands], flush: bool = False) -> None:
        """Launches once per set of operands, and records any failure that spares the process."""
        if key in self.failures:
            return
        try:
            launch = self._launches[key]
            for each in operands:
                if flush:
                    self._runtime.flush_instruction_cache()
                launch(each)
        except Exception as error:
            self._record_failure(key, error)
        self._launched.add(key)

    def _record_failure(self, key: str, error: Exception) -> None:
        if isinstance(error, Unsupported):
            failed = isinstance(error, CompileFailed)
            self.failures[key] = Failure("compile_failed" if failed else "unsupported", str(error))
            return
        if key == self.baseline:
            raise error
        # A poisoned context fails whatever comes next, so look whether the device still works.
        self._prove_healthy(error)
        self.failures[key] = Failure("crashed", describe(error))

    def _prove_healthy(self, cause: Exception | None = None) -> None:
        try:
            if self.baseline:
                self._launches[self.baseline](next(self._rotation))
            self._runtime.synchronize()
        except Exception as error:
            raise DeviceError(describe(cause or error)) from error

    def check(self, keys: Iterable[str]) -> None:
        """Validates solutions one at a time or, where validation is off, only loads them."""
        if not self.validator:
            self.load(keys)
            return
        self.context.expect_set_up(self.problem)
        self.validator.repair()
        for key in filter(self._prepare, keys):
            self.announce(key)
            if fault := self.validator.fault(lambda operands: self._enqueue(key, [operands])):  # noqa: B023
                self.failures.setdefault(key, Failure("wrong", fault))
            if self.one_at_a_time and key != self.baseline:
                self._prove_healthy()
                self.validator.repair()

    def check_thoroughly(self, keys: Collection[str]) -> None:
        """Validates solutions as `check` does and, if the problem has scales, at extreme ones."""
        self.check(keys)
        if not ((usual := self.validator) and (extremes := extreme_scales(self.problem))):
            return
        for factors in extremes:
            working = self.working(keys)
            self.context.expect_set_up(self.problem)
            self.buffers.rescale(factors)
            self.validator = Validator(self._runtime, self.problem, self.buffers)
            self.check(working)
            for key in self.failures.keys() & working:
                status, reason = self.failures[key]
                self.failures[key] = Failure(
                    status, f"with {describe_scales(self.problem, factors)}, {reason}"
                )
        self.buffers.rescale({})
        self.validator = usual  # its next check repairs the reference

    def load(self, keys: Iterable[str]) -> None:
        """Launches, untimed, those whose code may not be loaded, since a first launch is slow."""
        kind, loaded = self.problem.kind, self.context.loaded
        for key in filter(self._prepare, keys):
            if key in self._launched or (key, kind) in loaded:
                continue
            started_s = time.monotonic()
            self.warm(key, 1)
            if key not in self.failures and self.candidates.find(key)[0].keeps_code_loaded:
                loaded.add((key, kind))
                self.context.loading_s += time.monotonic() - started_s

    def warm(self, key: str, launches: int) -> None:
        if not self._prepare(key):
            return
        # In steps, so that a solution which hangs does not get the allowance of all its launches.
        for step in _steps(launches, 32):
            self.announce(key, step)
            self._enqueue(key, islice(self._rotation, step))
            self._runtime.synchronize()
        if self.one_at_a_time and key != self.baseline:
            self._prove_healthy()

    def time_us(self, turns: Sequence[Turn]) -> list[float]:
        """Returns each turn's microseconds per launch. Times of failed solutions mean nothing."""
        for key, _ in turns:
            self._prepare(key)
        totals_us = [0.0] * len(turns)
        for group in self._groups(turns):
            alone = len(group) == 1 or not self._runtime.asynchronous
            with ExitStack() as graphs:
                bursts = [self._burst(key, launches, alone, graphs) for _, key, launches in group]
                times_us = self._runtime.time_us(bursts)
            for (turn, key, launches), burst_us in zip(group, times_us, strict=True):
                totals_us[turn] += burst_us
                self._latest_us[key] = burst_us / launches
            if self.one_at_a_time:
                self._prove_healthy()
        return [
            self._without_flush_us(total_us / launches)
            for total_us, (_, launches) in zip(totals_us, turns, strict=True)
        ]

    def _without_flush_us(self, time_us: float) -> float:
        """Subtracts the flush, which is measured apart, as hipblaslt-bench does."""
        return max(time_us - self._flush_us, time_us / 100, 1e-3)

    def _is_capturable(self, key: str) -> bool:
        can_capture = self._runtime.asynchronous and not self.timing.flush
        return can_capture and key not in self.failures and self.candidates.find(key)[0].capturable

    def sustain(self, key: str) -> tuple[int, Generator[float, None, None]]:
        """Returns the launches per slice, and a stream of each slice's microseconds per launch.

        The solution runs without a pause until the stream is closed.
        """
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
        alone = self.one_at_a_time or not self._runtime.asynchronous
        if self.one_at_a_time:
            self._prove_healthy()
        announce = partial(self.announce, key, launches, alone)
        burst = Burst(graph.launch if graph else enqueue, announce)

        def slices_us() -> Generator[float, None, None]:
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
        """Cuts the turns into groups that fit the device's queue."""
        entries_per_launch = len(self.problem.parts) + int(self.timing.flush)
        depth, entries_per_turn = self._runtime.queue_depth, 3 if self._brief else 1
        group: list[tuple[int, str, int]] = []
        entries = 0
        for turn, (key, launches) in enumerate(turns):
            for step in _steps(launches, max((depth - entries_per_turn) // entries_per_launch, 1)):
                needed = step * entries_per_launch + entries_per_turn
                if group and (self.one_at_a_time or entries + needed > depth):
                    yield group
                    group, entries = [], 0
                group.append((turn, key, step))
                entries += needed
        if group:
            yield group

    def failed_trial(self, key: str, stage: str) -> Trial:
        return Trial(key, stage, *self.failures[key], solution_index=self.candidates.index(key))

    def fault_of(self, key: str) -> Fault:
        return Fault(*self.failures[key], key, exact=True, suspect_index=self.candidates.index(key))

    def require_working(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key in self.failures:
                raise SolutionFailed(self.fault_of(key))

    def working(self, keys: Collection[str]) -> list[str]:
        return [key for key in keys if key not in self.failures]


def _steps(total: int, largest: int) -> list[int]:
    return [min(largest, total - done) for done in range(0, total, largest)]
