"""This module ends the default search once the gain that is still likely is not worth its cost."""

import heapq
from collections.abc import Sequence
from statistics import fmean

# A space this small is tried whole. Solutions that have to be compiled cost far more each.
SMALL_SPACE, SMALL_COMPILED_SPACE = 256, 100
SMALL_FORK_SPACE = 2000  # Tensile rejects many forks at no cost, and builds the rest in few batches
_LEAST_TRIALS, _LEAST_OWN_TRIALS = 100, 40
# On recorded spaces, doubling a search of n trials gains about this over n.
_GAIN_TRIALS = 2.0
_STILL_CLIMBING = 0.05  # after a doubling that gained this much, the next is taken at any cost
# What a second has to gain, as a share of the time of a problem of average weight.
_GAIN_PER_S = 0.01
_CHEAP_REST_S = 2.0
_LEADERS = 3  # the mean of a few, since the best single launch is partly luck


def _level(speeds: Sequence[float]) -> float:
    return fmean(heapq.nlargest(_LEADERS, speeds))


def more_trials_pay(
    speeds: Sequence[float], spent_s: float, importance: float, borrowed: int = 0
) -> bool:
    """Says whether doubling the search, which would cost `spent_s` again, is likely to pay.

    `speeds` are in the order of trial. `spent_s` includes loading code and waiting for compilers.
    `borrowed` counts the trials of other problems that are as telling as its own.
    """
    trials = len(speeds) + borrowed
    are_few = trials < _LEAST_TRIALS or len(speeds) < _LEAST_OWN_TRIALS
    if are_few or not (halfway := _level(speeds[: len(speeds) // 2])):
        return True
    last_gain = _level(speeds) / halfway - 1
    likely_gain = max(last_gain / 2, _GAIN_TRIALS / trials)
    return last_gain >= _STILL_CLIMBING or likely_gain * importance >= _GAIN_PER_S * spent_s


def rest_is_cheap(tried: int, size: int, spent_s: float) -> bool:
    """Says whether trying all the rest takes so little time that none need be skipped."""
    return tried >= _LEAST_TRIALS and (size - tried) * spent_s / tried <= _CHEAP_REST_S
