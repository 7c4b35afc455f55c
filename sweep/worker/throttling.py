"""This module finds out whether a problem throttles the device, and so must be timed in blocks."""

import math

from sweep.core.trials import ProblemResult
from sweep.race.durations import BLOCK_S
from sweep.worker.blocks import slowdown
from sweep.worker.context import Probed
from sweep.worker.runner import ProblemRunner

# A problem this close in speed to one that was probed is taken to behave like it.
_ALIKE = 1.1
# Moving a value takes the energy of a few hundred operations, and surely of no more than this.
_MOST_FLOPS_PER_ELEMENT = 1000


def _rates(runner: ProblemRunner, result: ProblemResult) -> tuple[float, float]:
    time_us = result.time_us or math.inf
    return runner.problem.flops / time_us, runner.problem.elements / time_us


def probe(runner: ProblemRunner, result: ProblemResult) -> float:
    """Measures the slowdown under sustained load of the default or else the winner. 1 is none."""
    assert result.time_us
    if result.time_us / 1e6 > BLOCK_S:
        return 1.0  # each launch was a block of its own
    default = result.default if result.default_time_us else None
    keys = dict.fromkeys(filter(None, [default, result.winner]))
    found = next((each for key in keys if (each := slowdown(runner, key)) > 1), 1.0)
    runner.context.probed.append(Probed(runner.problem.a_type, *_rates(runner, result), found))
    return found


def recall(runner: ProblemRunner, result: ProblemResult) -> float | None:
    """Returns what `probe` would find, if earlier probes tell, and otherwise None.

    They can tell because power rises with arithmetic and with memory traffic.
    """
    flops, elements = _rates(runner, result)
    known = [each for each in runner.context.probed if each.dtype == runner.problem.a_type]
    slower = [each.slowdown for each in known if each.flops_per_us <= flops * _ALIKE]
    if max(slower, default=1) > 1:
        return max(slower)
    for each in known:
        covers = all(
            flops + weight * elements
            <= _ALIKE * (each.flops_per_us + weight * each.elements_per_us)
            for weight in (0, _MOST_FLOPS_PER_ELEMENT)
        )
        if each.slowdown == 1 and covers:
            return 1.0
    return None
