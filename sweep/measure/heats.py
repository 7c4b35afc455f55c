"""Times the solutions of a stage in turns, with the default among them as a yardstick."""

import math
import random
import time
from bisect import bisect
from collections.abc import Sequence

from sweep.measure.bench import Bench
from sweep.measure.bracket import Heat
from sweep.trials import Trial, middle, undisturbed

# A batch is timed as one, and is the unit that can be stored or handed to another GPU.
_SCREENING_BATCH_S, _RACING_BATCH_S = 0.2, 1.0
_LARGEST_BATCH = 1024
_BATCH_GROWTH = 8  # a library's solutions differ a hundredfold, so a few say little of the rest
# Under a power cap, clocks swing by a tenth within tens of milliseconds. So the default takes a
# turn this often, and each sample is set against the few of its turns that are nearest in time.
_YARDSTICK_PERIOD_US = 2000
_LEAST_TURNS_PER_YARDSTICK, _MOST_TURNS_PER_YARDSTICK = 4, 32
_SCREENING_YARDSTICK_PERIOD_US, _LEAST_SCREENING_TURNS_PER_YARDSTICK = 8000, 8
_NEAREST_YARDSTICKS = 3
# From its full clock to its cap a GPU slows by up to a half, which the yardstick has to follow.
_STALLED_YARDSTICK = 2
# One stalled launch would screen a good solution out. Where solutions are this few, those that
# seem this far behind can afford a second sample.
_FEW_SOLUTIONS, _FAR_BEHIND = 256, 10


class HeatRunner:
    def __init__(self, bench: Bench, shuffler: random.Random) -> None:
        self._bench, self._shuffler = bench, shuffler
        self._turns_since_yardstick = 0
        self._last_screening_yardsticks_us: list[float] = []
        self._largest_batch, self._screening_key_s = 1, 1.0
        self._fastest_us = math.inf  # in screening

    def run(self, heat: Heat, until_s: float) -> tuple[list[Trial], tuple[str, ...]]:
        """Time one batch, then more until the clock says stop. Returns the keys left too."""
        trials: list[Trial] = []
        keys = heat.keys
        while keys and (not trials or time.monotonic() < until_s):
            size, started_s = self._batch_size(heat, until_s), time.monotonic()
            batch, keys = keys[:size], keys[size:]
            trials += self._run_batch(heat, batch)
            if not heat.expected_us:
                self._screening_key_s = (time.monotonic() - started_s) / len(batch)
                grown = min(len(batch) * _BATCH_GROWTH, _LARGEST_BATCH)
                self._largest_batch = max(grown, self._largest_batch)
        return trials, keys

    def _batch_size(self, heat: Heat, until_s: float) -> int:
        if heat.expected_us:
            return max(int(_RACING_BATCH_S / heat.key_s), 1)
        left_s = min(max(until_s - time.monotonic(), 0), _SCREENING_BATCH_S)
        return min(max(int(left_s / self._screening_key_s), 1), self._largest_batch)

    def _run_batch(self, heat: Heat, keys: Sequence[str]) -> list[Trial]:
        bench = self._bench
        if heat.validates:
            bench.check(keys)
        else:
            bench.load(keys)
        order = self._order(heat, bench.working(keys))
        times_us = self._time_us(heat, order)
        yardsticks_us = self._yardsticks_us(heat, order, times_us)
        turns_of: dict[str, list[int]] = {}
        for turn, key in enumerate(order):
            turns_of.setdefault(key, []).append(turn)
        validated = bool(bench.validator) and (heat.validates or heat.expected_us is not None)

        def trial(key: str) -> Trial:
            if key in bench.failures:
                return bench.failed_trial(key, heat.stage)
            turns = turns_of[key]
            samples_us = tuple([times_us[turn] for turn in turns])
            yardstick_us = None
            if yardsticks_us:
                calm_us = undisturbed(samples_us)
                calm = [turn for turn in turns if times_us[turn] in calm_us]
                ratio = middle([times_us[turn] / yardsticks_us[turn] for turn in calm])
                yardstick_us = middle(calm_us) / ratio
            measured = samples_us, heat.launches, yardstick_us, validated
            return Trial(key, heat.stage, "ok", "", *measured, bench.lineup.index(key))

        return list(map(trial, keys))

    def _order(self, heat: Heat, keys: list[str]) -> list[str]:
        """Shuffled rounds, with turns of the default between."""
        default, period = self._bench.yardstick, _MOST_TURNS_PER_YARDSTICK
        if heat.expected_us:
            fitting = int(_YARDSTICK_PERIOD_US / (heat.launches * heat.expected_us))
            period = min(max(fitting, _LEAST_TURNS_PER_YARDSTICK), period)
        elif earlier_us := self._last_screening_yardsticks_us:
            fitting = int(_SCREENING_YARDSTICK_PERIOD_US / (heat.launches * min(earlier_us)))
            period = min(max(fitting, _LEAST_SCREENING_TURNS_PER_YARDSTICK), period)
        # One screening turn says little, so there the last batch's yardsticks can serve again.
        due = default not in keys and (heat.expected_us or not self._last_screening_yardsticks_us)
        entrants = [*keys, default] if default and due else keys
        order = []
        if default and heat.stage == "screen" and not self._last_screening_yardsticks_us:
            order.append(default)  # a lone yardstick that stalled would flatter a whole batch
        for _ in range(heat.rounds):
            for key in self._shuffler.sample(entrants, len(entrants)):
                order.append(key)
                self._turns_since_yardstick += 1
                if key == default:
                    self._turns_since_yardstick = 0
                elif default and self._turns_since_yardstick >= period:
                    order.append(default)
                    self._turns_since_yardstick = 0
        return order

    def _time_us(self, heat: Heat, order: Sequence[str]) -> list[float]:
        if not heat.cold:
            times_us = self._bench.time_us([(key, heat.launches) for key in order])
            return times_us if heat.expected_us else self._retaken(heat, order, times_us)
        times_us = []
        for key in order:
            self._bench.warm(key, heat.cold)
            times_us += self._bench.time_us([(key, heat.launches)])
        return times_us

    def _retaken(self, heat: Heat, order: Sequence[str], times_us: list[float]) -> list[float]:
        """Screening times, in which each that looks stalled is the lower of two."""
        bench = self._bench
        timed = [turn for turn, key in enumerate(order) if key not in bench.failures]
        self._fastest_us = min([self._fastest_us, *(times_us[turn] for turn in timed)])
        if bench.lineup.size <= _FEW_SOLUTIONS:
            behind = [turn for turn in timed if times_us[turn] > _FAR_BEHIND * self._fastest_us]
            again_us = bench.time_us([(order[turn], heat.launches) for turn in behind])
            for turn, time_us in zip(behind, again_us, strict=True):
                times_us[turn] = min(times_us[turn], time_us)
        return times_us

    def _yardsticks_us(self, heat: Heat, order: list[str], times_us: list[float]) -> list[float]:
        """The default's time at each turn, or nothing where there is no default."""
        if not self._bench.yardstick:
            return []
        turns = [turn for turn, key in enumerate(order) if key == self._bench.yardstick]
        samples_us = [times_us[turn] for turn in turns]
        if not heat.expected_us:
            samples_us = self._last_screening_yardsticks_us + samples_us
            turns = [*range(len(turns) - len(samples_us), 0), *turns]
            self._last_screening_yardsticks_us = samples_us[-_NEAREST_YARDSTICKS:]
        limit_us = _STALLED_YARDSTICK * min(samples_us)
        turns = [turn for turn, us in zip(turns, samples_us, strict=True) if us <= limit_us]
        samples_us = [us for us in samples_us if us <= limit_us]
        starts = range(max(len(turns) - _NEAREST_YARDSTICKS, 0) + 1)
        medians_us = [middle(samples_us[start : start + _NEAREST_YARDSTICKS]) for start in starts]
        # Past one of these turns, a window's first sample is further off than its successor's last.
        handovers = [(a + b) / 2 for a, b in zip(turns, turns[_NEAREST_YARDSTICKS:], strict=False)]
        return [medians_us[bisect(handovers, turn)] for turn in range(len(order))]
