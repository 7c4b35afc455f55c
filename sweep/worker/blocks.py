"""This module times a solution under sustained load: alone, until its clock has settled."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sweep.core.trials import Trial
from sweep.race.durations import BLOCK_S, REST_S
from sweep.runtimes.sensors import Reading
from sweep.worker.runner import ProblemRunner

# Only the end of a block counts. It goes on while its last three windows still rise, or fall.
_MEASURED_S, _LONGEST_BLOCK_S = 0.1, 1.0
_WINDOW_S, _DRIFT_PER_WINDOW = 0.05, 0.007
# A slice that takes this many times as long as its neighbours was interrupted.
_DISTURBED, _NEIGHBOURS = 2, 3
_FULL_CLOCK_S = 0.03  # for which an H100 keeps its full clock after a rest
_THROTTLED = 1.025


class Block(NamedTuple):
    """A Block is one solution's run under sustained load, with the time that it settled at."""

    time_us: float
    launches: int
    reading: Reading


class _Trace:
    """A _Trace records the time per launch of each slice of a block, and when that slice ended."""

    def __init__(self, slices_us: Iterator[float], launches: int) -> None:
        self._slices_us, self.launches = slices_us, launches
        self._started_s, self._device_s = time.monotonic(), 0.0
        self._ends_s: list[float] = []
        self._times_us: list[float] = []

    @property
    def length_s(self) -> float:
        return self._ends_s[-1] if self._ends_s else 0.0

    def extend_to(self, length_s: float) -> None:
        while self.length_s < length_s or len(self._times_us) < 2:
            self._times_us.append(time_us := next(self._slices_us))
            self._device_s += time_us * self.launches / 1e6
            self._ends_s.append(max(self._device_s, time.monotonic() - self._started_s))

    def between(self, start_s: float, end_s: float) -> list[float]:
        """Returns the undisturbed slices that ended in this span or, if none did, the next one."""
        first, last = np.searchsorted(self._ends_s, [start_s, end_s], side="right")
        times_us = np.array(self._times_us[first : max(last, first + 1)])
        around = sliding_window_view(np.pad(times_us, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
        kept: list[float] = times_us[times_us <= _DISTURBED * np.median(around, axis=1)].tolist()
        return kept

    def last(self, span_s: float) -> list[float]:
        return self.between(self.length_s - span_s, self.length_s)

    def is_drifting(self) -> bool:
        ends_s = self.length_s - _WINDOW_S * np.arange(3)
        levels = [np.median(self.between(end_s - _WINDOW_S, end_s)) for end_s in ends_s]
        steps = np.diff(np.log(levels))
        return bool((steps > _DRIFT_PER_WINDOW).all() or (steps < -_DRIFT_PER_WINDOW).all())


class BlockTimer:
    """A BlockTimer runs one problem's blocks back to back, and keeps them by solution."""

    def __init__(self, runner: ProblemRunner) -> None:
        self._runner, self._context = runner, runner.context
        self.blocks: dict[str, list[Block]] = {}
        self._rounds = 0

    def warm_up(self, key: str) -> None:
        """Brings a device that has been idle to its power cap. None of these times is kept."""
        runtime = self._context.runtime
        runtime.read_sensor()  # the first reading starts a library, which would pause the blocks
        if time.monotonic() - self._context.sustained_until_s > REST_S * 10:
            launches, slices_us = self._runner.sustain(key)
            with closing(slices_us):
                _Trace(slices_us, launches).extend_to(runtime.warm_up_s)

    def run_round(self, keys: Sequence[str]) -> None:
        """Runs a block of each key. Every other round goes backwards, so drift favours none."""
        for key in keys[::-1] if self._rounds % 2 else keys:
            self.blocks.setdefault(key, []).append(self._block(key))
        self._rounds += 1
        self._context.sustained_until_s = time.monotonic()

    def _block(self, key: str) -> Block:
        launches, slices_us = self._runner.sustain(key)
        with closing(slices_us):
            trace = _Trace(slices_us, launches)
            trace.extend_to(BLOCK_S)
            while trace.length_s < _LONGEST_BLOCK_S and trace.is_drifting():
                trace.extend_to(trace.length_s + _WINDOW_S)
            reading = self._context.runtime.read_sensor()  # while launches are still queued
        settled_us = trace.last(_MEASURED_S)
        return Block(float(np.mean(settled_us)), launches * len(settled_us), reading)

    def trial(self, key: str, stage: str) -> Trial:
        blocks = self.blocks[key]
        return Trial(
            key,
            stage,
            samples_us=tuple(block.time_us for block in blocks),
            launches=min(block.launches for block in blocks),
            solution_index=self._runner.candidates.index(key),
            workspace_bytes=self._runner.candidates.workspace_bytes(key),
            clocks_mhz=tuple(block.reading.clock_mhz for block in blocks),
            powers_w=tuple(block.reading.power_w for block in blocks),
        )


def _slowdown_once(runner: ProblemRunner, key: str) -> float:
    launches, slices_us = runner.sustain(key)
    with closing(slices_us):
        runner.context.runtime.rest(REST_S)
        trace = _Trace(slices_us, launches)
        trace.extend_to(BLOCK_S)
    # Other programs only ever add time, so a low quantile sees through them.
    rested_us = np.quantile(trace.between(0, _FULL_CLOCK_S), 0.25)
    return float(np.quantile(trace.last(_MEASURED_S), 0.25) / rested_us)


def slowdown(runner: ProblemRunner, key: str) -> float:
    """Returns how much slower a solution gets without a pause, or 1 if it keeps its speed.

    A slowdown costs seconds of blocks, so it has to show twice.
    """
    found = []
    for _ in range(2):
        found.append(_slowdown_once(runner, key))
        if found[-1] < _THROTTLED:
            return 1.0
    return max(found)
