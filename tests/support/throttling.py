"""A simulated power cap: all solutions share one clock, which follows the recent power."""

import math

from sweep.runtimes.sensors import Reading
from tests.support.scripted import Scripted

NAME = "tests.support.throttling:Throttling"
FULL_CLOCK_MHZ, CAP_W = 2000, 700
_TIME_CONSTANT_US = 30_000


class Throttling(Scripted):
    """The script's `powers` give each solution's draw at the full clock, as a share of the cap.

    A solution that runs alone settles at its scripted time, times its power where that exceeds 1.
    """

    name = "throttling"

    def __init__(self, runtime, **settings):
        super().__init__(runtime, **settings)
        self._recent_power = 0.0
        if self.script.get("has_sensor", True):
            runtime.read_sensor = self._reading

    @property
    def _slowdown(self):
        return max(self._recent_power, 1)

    def _reading(self):
        return Reading(FULL_CLOCK_MHZ / self._slowdown, CAP_W * min(self._recent_power, 1))

    def _draw(self, power, span_us):
        kept = math.exp(-span_us / _TIME_CONSTANT_US)
        self._recent_power = kept * self._recent_power + (1 - kept) * power

    def rest(self, seconds):
        super().rest(seconds)
        self._draw(0, 1e6 * seconds)

    def prepare(self, problem, solution):
        launch, full_speed_us = super().prepare(problem, solution), self.time_us(problem, solution)
        power = self.script["powers"].get(solution.name, self.script["powers"]["default"])

        def throttled(operands):
            launch(operands)
            self.clock_us += full_speed_us * (self._slowdown - 1)
            self._draw(power, full_speed_us * self._slowdown)

        return throttled
