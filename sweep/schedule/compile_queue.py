"""This module tracks the sources that searches are waiting for, and their compiled code."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.tensile.build import Build
from sweep.tensile.build_store import BuildStore

_LEAST_BATCH = 8  # starting Tensile costs more than so many forks


@dataclass
class _JobState:
    """A _JobState holds one job's solutions: those that wait for code, and those that have it."""

    waiting: dict[CompileRequest, list[str]] = field(default_factory=dict)  # solutions' keys
    ready: list[str] = field(default_factory=list)


class CompileQueue:
    """A CompileQueue holds solutions back from the GPUs until their code has been compiled.

    It hands each request out once, however many solutions, problems and GPUs share it.
    """

    def __init__(self, builds: BuildStore | None = None) -> None:
        self.builds = builds  # of Tensile's forks, which are kept on disk
        self.cores = 1  # how many are compiling
        # None is for a fork, or for a source that each worker has to compile itself.
        self._codes: dict[CompileRequest, CompiledCode | None] = {}
        self._under_way: set[CompileRequest] = set()
        self._jobs: dict[Hashable, _JobState] = {}  # by job, the longest unserved first

    @property
    def finished(self) -> int:
        return len(self._codes)

    @property
    def waiting(self) -> int:
        return len(set[CompileRequest]().union(*(each.waiting for each in self._jobs.values())))

    def lacks(self, request: CompileRequest) -> bool:
        if request.batch and self.builds:
            return not self.builds.has(request.target, request.variant)
        return request not in self._codes

    def hold(
        self,
        job: Hashable,
        keys: Iterable[str],
        request_for: Callable[[str], CompileRequest | None],
    ) -> None:
        """Holds solutions for `release`. Those that need no compiling are ready at once."""
        state = self._jobs.setdefault(job, _JobState())
        for key in keys:
            if (request := request_for(key)) and self.lacks(request):
                state.waiting.setdefault(request, []).append(key)
            else:
                state.ready.append(key)

    def release(self, job: Hashable) -> list[str]:
        """Returns the job's solutions that have become ready, and forgets them."""
        state = self._jobs.get(job, _JobState())
        keys, state.ready = state.ready, []
        return keys

    def holds(self, job: Hashable) -> bool:
        return bool((state := self._jobs.get(job)) and (state.waiting or state.ready))

    def keep_only(self, jobs: Collection[Hashable]) -> None:
        """Drops all other jobs, so that what only they were waiting for is not compiled."""
        self._jobs = {job: each for job, each in self._jobs.items() if job in jobs}

    def next_requests(self) -> list[CompileRequest]:
        """Returns each job's first request. A job's requests share one target and compiler."""
        return [request for job in self._jobs if (request := self._first(job))]

    def _first(self, job: Hashable) -> CompileRequest | None:
        return next((each for each in self._jobs[job].waiting if each not in self._under_way), None)

    def take(self, accepts: Callable[[CompileRequest], bool]) -> CompileRequest | None:
        """Returns a request to compile. Jobs take turns, or a long search would starve others."""
        for job in self._jobs:
            if (request := self._first(job)) and accepts(request):
                self._jobs[job] = self._jobs.pop(job)
                self._under_way.add(request)
                return request
        return None

    def take_batch(self, first: CompileRequest, most: int) -> list[CompileRequest]:
        """Returns a request that was taken, with others for one library: a core's share of them."""
        requests = dict.fromkeys(each for state in self._jobs.values() for each in state.waiting)
        alike = [r for r in requests if (r.batch, r.target) == (first.batch, first.target)]
        size = min(max(math.ceil(len(alike) / self.cores), _LEAST_BATCH), most)
        others = [each for each in alike if each not in self._under_way][: size - 1]
        self._under_way.update(others)
        return [first, *others]

    def put_back(self, request: CompileRequest) -> None:
        self._under_way.discard(request)

    def settle(self, request: CompileRequest, compiled: CompiledCode | None) -> None:
        """Stores a request's code, and makes the solutions that waited for it ready."""
        self._under_way.discard(request)
        self._codes[request] = compiled
        for state in self._jobs.values():
            state.ready += state.waiting.pop(request, ())

    def settle_batch(self, requests: Iterable[CompileRequest], builds: Iterable[Build]) -> None:
        assert self.builds
        for build in builds:
            self.builds.add(build)
        for request in requests:
            self.settle(request, None)

    def code_for(self, requests: Iterable[CompileRequest]) -> dict[CompileRequest, CompiledCode]:
        return {request: compiled for request in requests if (compiled := self._codes.get(request))}
