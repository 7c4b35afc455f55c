"""This module estimates how long each problem takes, and so how much it matters."""

import math
from collections.abc import Sequence
from statistics import fmean

from sweep.core.options import Settings
from sweep.core.weights import default_times_us
from sweep.core.workload import Entry
from sweep.schedule.retimings import (
    PROBE_S,
    burst_verification_s,
    steady_final_s,
    steady_verification_s,
)

_LEAST_IMPORTANCE, _MOST_IMPORTANCE = 0.5, 2.0
# A final under sustained load takes seconds, and gains a percent or two of the problem's time.
_LIGHT_SHARE = 0.005
# Only for planning a budget: a GPU is expected to throttle on a GEMM that does this many
# operations for each value moved, and lasts this long. The probe decides.
_THROTTLING_FLOPS_PER_ELEMENT, _THROTTLING_US = 400, 15


class Weights:
    """Weights says how much each problem of a device queue matters, and what retiming it costs.

    A problem's weight is its calls times its default's time, which is measured or else estimated.
    """

    def __init__(self, entries: Sequence[Entry], settings: Settings, on_gpu: bool) -> None:
        self._entries, self._settings, self._on_gpu = entries, settings, on_gpu
        self.measured_us: dict[str, float] = {}  # by problem id
        self.update()

    def update(self) -> None:
        """Estimates all the times anew from those that have been measured."""
        ids = [entry.problem.id for entry in self._entries]
        times_us = default_times_us(self._entries, self.measured_us)
        self.times_us = dict(zip(ids, times_us, strict=True))
        self._mean = fmean(map(self.of, self._entries)) if ids else 1.0

    def of(self, entry: Entry) -> float:
        return entry.calls * self.times_us[entry.problem.id]

    def share(self, entry: Entry) -> float:
        """Returns the problem's share of the workload's time."""
        return self.of(entry) / (self._mean * len(self._entries) or 1)

    def importance(self, entry: Entry) -> float:
        """Returns what its gains count for: its weight's root, since searches yield ever less."""
        root = math.sqrt(self.share(entry) * len(self._entries))
        return min(max(root, _LEAST_IMPORTANCE), _MOST_IMPORTANCE)

    def is_light(self, entry: Entry) -> bool:
        """Says whether the default settings should spare it the final under sustained load."""
        settings = self._settings
        is_default = settings.search == settings.load == "auto" and settings.stops_early
        return is_default and not settings.budget_s and self.share(entry) < _LIGHT_SHARE

    def expects_blocks(self, entry: Entry) -> bool:
        """Guesses whether the problem will have to be timed under sustained load."""
        if self._settings.load != "auto":
            return self._settings.load == "steady"
        problem = entry.problem
        intense = problem.flops >= _THROTTLING_FLOPS_PER_ELEMENT * problem.elements
        return self._on_gpu and intense and self.times_us[problem.id] >= _THROTTLING_US

    def after_final_s(self, entry: Entry) -> float:
        """Returns what a problem is expected to cost once its race in bursts is over."""
        time_us = self.times_us[entry.problem.id]
        probe_s = PROBE_S if self._settings.load == "auto" else 0
        if self.expects_blocks(entry):
            return probe_s + steady_final_s(time_us) + steady_verification_s(time_us)
        return probe_s + burst_verification_s(time_us) if self._settings.verifies else 0
