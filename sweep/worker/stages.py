"""This module times the solutions of a stage in turns, with the default as their baseline."""

import math
import random
import time
from bisect import bisect
from collections.abc import Sequence
from statistics import median_low

from sweep.core.trials import Trial, undisturbed
from sweep.race.elimination import StageBatch
from sweep.worker.runner import ProblemRunner

# A chunk of a batch is timed as one, and is the unit that can be stored or handed to another GPU.
_SCREENING_CHUNK_S, _RACING_CHUNK_S = 0.2, 1.0
_LARGEST_CHUNK = 1024
_CHUNK_GROWTH = 8  # a library's solutions differ a hundredfold, so a few say little of the rest
# Under a power cap, clocks swing by a tenth within tens of milliseconds. So the default takes a
# turn this often, and each sample is set against the few of its turns that are nearest in time.
_BASELINE_PERIOD_US = 2000
_LEAST_TURNS_PER_BASELINE, _MOST_TURNS_PER_BASELINE = 4, 32
_SCREENING_BASELINE_PERIOD_US, _LEAST_SCREENING_TURNS_PER_BASELINE = 8000, 8
_NEAREST_BASELINES = 3
# From its full clock to its cap a GPU slows by up to a half, which the baseline has to follow.
_STALLED_BASELINE = 2
# One stalled launch would screen a good solution out. Where solutions are this few, those that
# seem this far behind can afford a second sample.
_FEW_SOLUTIONS, _FAR_BEHIND = 256, 10


class StageTimer:
    """A StageTimer times one problem's batches, and sets each sample against a nearby baseline."""

    def __init__(self, runner: ProblemRunner, rng: random.Random) -> None:
        self._runner, self._rng = runner, rng
        self._turns_since_baseline = 0
        self._last_screening_baselines_us: list[float] = []
        self._largest_chunk, self._screening_key_s = 1, 1.0
        self._fastest_us = math.inf  # in screening

    def run(self, batch: StageBatch, until_s: float) -> tuple[list[Trial], tuple[str, ...]]:
        """Times one chunk, then more until `until_s`. Returns the trials and the keys left."""
        trials: list[Trial] = []
        keys = batch.keys
        while keys and (not trials or time.monotonic() < until_s):
            size, started_s = self._chunk_size(batch, until_s), time.monotonic()
            chunk, keys = keys[:size], keys[size:]
            trials += self._run_chunk(batch, chunk)
            if not batch.expected_us:
                self._screening_key_s = (time.monotonic() - started_s) / len(chunk)
                grown = min(len(chunk) * _CHUNK_GROWTH, _LARGEST_CHUNK)
                self._largest_chunk = max(grown, self._largest_chunk)
        return trials, keys

    def _chunk_size(self, batch: StageBatch, until_s: float) -> int:
        if batch.expected_us:
            return max(int(_RACING_CHUNK_S / batch.key_s), 1)
        left_s = min(max(until_s - time.monotonic(), 0), _SCREENING_CHUNK_S)
        return min(max(int(left_s / self._screening_key_s), 1), self._largest_chunk)

    def _run_chunk(self, batch: StageBatch, keys: Sequence[str]) -> list[Trial]:
        runner = self._runner
        if batch.validates:
            runner.check(keys)
        else:
            runner.load(keys)
        order = self._order(batch, runner.working(keys))
        times_us = self._time_us(batch, order)
        baselines_us = self._baselines_us(batch, order, times_us)
        turns_of: dict[str, list[int]] = {}
        for turn, key in enumerate(order):
            turns_of.setdefault(key, []).append(turn)
        validated = bool(runner.validator) and (batch.validates or batch.expected_us is not None)

        def trial(key: str) -> Trial:
            if key in runner.failures:
                return runner.failed_trial(key, batch.stage)
            turns = turns_of[key]
            samples_us = tuple([times_us[turn] for turn in turns])
            baseline_us = None
            if baselines_us:
                calm_us = undisturbed(samples_us)
                calm = [turn for turn in turns if times_us[turn] in calm_us]
                ratio = median_low([times_us[turn] / baselines_us[turn] for turn in calm])
                baseline_us = median_low(calm_us) / ratio
            return Trial(
                key,
                batch.stage,
                samples_us=samples_us,
                launches=batch.launches,
                baseline_us=baseline_us,
                validated=validated,
                solution_index=runner.candidates.index(key),
            )

        return list(map(trial, keys))

    def _order(self, batch: StageBatch, keys: list[str]) -> list[str]:
        """Returns the order of turns: shuffled rounds, with turns of the default between."""
        default, period = self._runner.baseline, _MOST_TURNS_PER_BASELINE
        if batch.expected_us:
            fitting = int(_BASELINE_PERIOD_US / (batch.launches * batch.expected_us))
            period = min(max(fitting, _LEAST_TURNS_PER_BASELINE), period)
        elif earlier_us := self._last_screening_baselines_us:
            fitting = int(_SCREENING_BASELINE_PERIOD_US / (batch.launches * min(earlier_us)))
            period = min(max(fitting, _LEAST_SCREENING_TURNS_PER_BASELINE), period)
        # One screening turn says little, so there the last chunk's baselines can serve again.
        due = default not in keys and (batch.expected_us or not self._last_screening_baselines_us)
        entrants = [*keys, default] if default and due else keys
        order = []
        if default and batch.stage == "screen" and not self._last_screening_baselines_us:
            order.append(default)  # a lone baseline that stalled would flatter a whole chunk
        for _ in range(batch.rounds):
            for key in self._rng.sample(entrants, len(entrants)):
                order.append(key)
                self._turns_since_baseline += 1
                if key == default:
                    self._turns_since_baseline = 0
                elif default and self._turns_since_baseline >= period:
                    order.append(default)
                    self._turns_since_baseline = 0
        return order

    def _time_us(self, batch: StageBatch, order: Sequence[str]) -> list[float]:
        if not batch.cold:
            times_us = self._runner.time_us([(key, batch.launches) for key in order])
            return times_us if batch.expected_us else self._retaken(batch, order, times_us)
        times_us = []
        for key in order:
            self._runner.warm(key, batch.cold)
            times_us += self._runner.time_us([(key, batch.launches)])
        return times_us

    def _retaken(
        self, batch: StageBatch, order: Sequence[str], times_us: list[float]
    ) -> list[float]:
        """Times again the screening turns that look stalled, and keeps the lower of two times."""
        runner = self._runner
        timed = [turn for turn, key in enumerate(order) if key not in runner.failures]
        self._fastest_us = min([self._fastest_us, *(times_us[turn] for turn in timed)])
        if runner.candidates.size <= _FEW_SOLUTIONS:
            behind = [turn for turn in timed if times_us[turn] > _FAR_BEHIND * self._fastest_us]
            again_us = runner.time_us([(order[turn], batch.launches) for turn in behind])
            for turn, time_us in zip(behind, again_us, strict=True):
                times_us[turn] = min(times_us[turn], time_us)
        return times_us

    def _baselines_us(
        self, batch: StageBatch, order: list[str], times_us: list[float]
    ) -> list[float]:
        """Returns the default's time at each turn, or nothing where there is no default."""
        if not self._runner.baseline:
            return []
        turns = [turn for turn, key in enumerate(order) if key == self._runner.baseline]
        samples_us = [times_us[turn] for turn in turns]
        if not batch.expected_us:
            samples_us = self._last_screening_baselines_us + samples_us
            turns = [*range(len(turns) - len(samples_us), 0), *turns]
            self._last_screening_baselines_us = samples_us[-_NEAREST_BASELINES:]
        limit_us = _STALLED_BASELINE * min(samples_us)
        turns = [turn for turn, us in zip(turns, samples_us, strict=True) if us <= limit_us]
        samples_us = [us for us in samples_us if us <= limit_us]
        starts = range(max(len(turns) - _NEAREST_BASELINES, 0) + 1)
        medians_us = [
            median_low(samples_us[start : start + _NEAREST_BASELINES]) for start in starts
        ]
        # Past one of these turns, a window's first sample is further off than its successor's last.
        handovers = [(a + b) / 2 for a, b in zip(turns, turns[_NEAREST_BASELINES:], strict=False)]
        return [medians_us[bisect(handovers, turn)] for turn in range(len(order))]
