"""Times the solutions of a stage in turns, with the default among them as a yardstick."""

import random
import time
from collections import deque
from collections.abc import Sequence
from statistics import median_low

from sweep.measure.bench import Bench, Turn
from sweep.measure.bracket import Heat
from sweep.trials import Trial

# A batch is timed as one, and is the unit that can be stored or handed to another GPU.
_SCREENING_BATCH_S, _RACING_BATCH_US = 0.2, 1_000_000
_LARGEST_BATCH = 1024
_BATCH_GROWTH = 8  # a library's solutions differ a hundredfold, so a few say little of the rest
_TURNS_PER_YARDSTICK = 32
_YARDSTICK_SAMPLES = 5


class HeatRunner:
    def __init__(self, bench: Bench, shuffler: random.Random) -> None:
        self._bench, self._shuffler = bench, shuffler
        self._turns_since_yardstick = 0
        self._recent_yardsticks_us: deque[float] = deque(maxlen=_YARDSTICK_SAMPLES)
        self._screening_batch = 1

    def run(self, heat: Heat, until_s: float) -> tuple[list[Trial], tuple[str, ...]]:
        """Time one batch, then more until the clock says stop. Returns the keys left too."""
        trials: list[Trial] = []
        keys = heat.keys
        while keys and (not trials or time.monotonic() < until_s):
            size, started_s = self._batch_size(heat), time.monotonic()
            batch, keys = keys[:size], keys[size:]
            trials += self._run_batch(heat, batch)
            if not heat.expected_us:
                fitting = int(len(batch) * _SCREENING_BATCH_S / (time.monotonic() - started_s))
                self._screening_batch = max(min(fitting, size * _BATCH_GROWTH, _LARGEST_BATCH), 1)
        return trials, keys

    def _batch_size(self, heat: Heat) -> int:
        if not heat.expected_us:
            return self._screening_batch
        return max(int(_RACING_BATCH_US / (heat.rounds * heat.launches + 1) / heat.expected_us), 1)

    def _run_batch(self, heat: Heat, keys: Sequence[str]) -> list[Trial]:
        bench, default, index = self._bench, self._bench.yardstick, self._bench.lineup.index
        if heat.validates:
            bench.check(keys)
        else:
            bench.load(keys)
        samples_us: dict[str, list[float]] = {}
        for turns in self._schedule(heat, bench.working(keys)):
            if heat.cold and turns[0][0] not in samples_us:
                bench.warm(turns[0][0], heat.cold)
            for (key, _), time_us in zip(turns, bench.time_us(turns), strict=True):
                samples_us.setdefault(key, []).append(time_us)

        yardstick_us = self._yardstick_us(heat, samples_us.get(default or "", []))
        validated = bool(bench.validator) and (heat.validates or heat.expected_us is not None)
        shared = heat.launches, yardstick_us, validated
        return [
            bench.failed_trial(key, heat.stage)
            if key in bench.failures
            else Trial(key, heat.stage, "ok", "", (*samples_us[key],), *shared, index(key))
            for key in keys
        ]

    def _schedule(self, heat: Heat, keys: list[str]) -> list[list[Turn]]:
        """The turns in order, as lists that are each queued without a pause."""
        default = self._bench.yardstick
        order = []
        for _ in range(heat.rounds):
            entrants = list(keys)
            # One screening turn says little, so the yardstick is spread thinly there.
            due = heat.expected_us or not self._recent_yardsticks_us
            if default and due and default not in keys:
                entrants.append(default)
            self._shuffler.shuffle(entrants)
            for key in entrants:
                order.append(key)
                self._turns_since_yardstick = (
                    0 if key == default else self._turns_since_yardstick + 1
                )
                if default and self._turns_since_yardstick >= _TURNS_PER_YARDSTICK:
                    order.append(default)
                    self._turns_since_yardstick = 0
        turns = [(key, heat.launches) for key in order]
        return [[turn] for turn in turns] if heat.cold else [turns]

    def _yardstick_us(self, heat: Heat, fresh_us: list[float]) -> float | None:
        if not self._bench.yardstick:
            return None
        if heat.expected_us:
            return median_low(fresh_us)
        self._recent_yardsticks_us.extend(fresh_us)
        return median_low(
            fresh_us if len(fresh_us) > _YARDSTICK_SAMPLES else self._recent_yardsticks_us
        )
