"""This module keeps a few problems set up, so that a GPU can turn to another during a fit."""

import random
from typing import NamedTuple

from sweep.core.workload import Entry
from sweep.messages import MOST_OPEN
from sweep.worker.candidates import Shortlist
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from sweep.worker.stages import StageTimer

# Others stay only where memory is plentiful, so that they never cost a problem its rotation.
_PLENTY = 2


class OpenProblem(NamedTuple):
    """An OpenProblem is a problem's runner, with the timing state that lasts from task to task."""

    runner: ProblemRunner
    stage_timer: StageTimer
    rng: random.Random


class RunnerCache:
    """A RunnerCache keeps the latest problems set up, and closes the longest unused for space."""

    def __init__(self, context: DeviceContext) -> None:
        self._context = context
        self._open: dict[Entry, OpenProblem] = {}  # the longest unused first

    def get(self, entry: Entry, shortlist: Shortlist | None = None) -> OpenProblem:
        if entry in self._open and self._open[entry].runner.candidates.shortlist != shortlist:
            self.close(entry)
        if not (found := self._open.pop(entry, None)):
            while self._open and (len(self._open) >= MOST_OPEN or not self._has_plenty(entry)):
                self.close(next(iter(self._open)))
            runner = ProblemRunner(
                self._context,
                entry.problem,
                entry.timing,
                spaces=entry.spaces,
                rocblas_share=entry.rocblas_share,
                warm_starts=entry.warm_starts,
                shortlist=shortlist,
            )
            rng = random.Random(f"{self._context.settings.seed} {entry.problem.id}")
            found = OpenProblem(runner, StageTimer(runner, rng), rng)
        self._open[entry] = found
        return found

    def _has_plenty(self, entry: Entry) -> bool:
        context = self._context
        problem = entry.problem.for_arch(context.runtime.device.arch)
        problem.operation.require_measurable()
        footprint = context.footprint(problem, entry.timing)
        needed_bytes = footprint.fixed_bytes + footprint.copy_bytes
        needed_bytes += context.rotating_bytes(entry.timing)
        return context.runtime.free_bytes() > _PLENTY * context.sharers * needed_bytes

    def close(self, entry: Entry | None = None) -> None:
        """Closes one problem's runner or, without an entry, all of them."""
        for each in [entry] if entry else list(self._open):
            self._open.pop(each).runner.close()
