"""This module decides whether a time changed between two runs.

Two runs are not timed in turns. Most of a repeat's times agree within 1%, yet a few move by over
10% with nothing in their own samples to show it, so the margins do not rest on samples alone.
benchmarks/compare_noise.py tests the rule on repeats.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

THRESHOLD = 0.07
# Briefer GEMMs move by as many microseconds between runs as one of this length does.
_BRIEF_US = 20.0
# This share of the threshold is drift common to all problems, which does not average out.
_SHARED_DRIFT = 0.3

Finding = Literal["regression", "maybe slower", "same", "maybe faster", "gain"]


class Time(NamedTuple):
    """A Time is a median, and how far its confidence interval reaches on each side."""

    us: float
    below_us: float = 0.0
    above_us: float = 0.0


class Change(NamedTuple):
    """A Change holds the times in runs A and B, and whether they differ beyond noise."""

    a_us: float
    b_us: float
    margin: float  # the share of the shorter time that a regression or a gain must exceed
    finding: Finding

    @property
    def ratio(self) -> float:
        return self.b_us / self.a_us


def widened(threshold: float, problems: int) -> float:
    """Returns the threshold to use when this many problems are compared.

    Each problem is a chance of a false alarm, and the noise's tail is about exponential.
    """
    return threshold * (1 + math.log10(max(problems, 1)))


def _noise_us(a: Time, b: Time, share: float) -> float:
    fast, slow = sorted([a, b])
    return max(share * max(fast.us, _BRIEF_US), fast.above_us + slow.below_us)


def _change(a_us: float, b_us: float, sure_us: float, notable_us: float) -> Change:
    finding: Finding = "same"
    if abs(b_us - a_us) > sure_us:
        finding = "regression" if b_us > a_us else "gain"
    elif abs(b_us - a_us) > notable_us:
        finding = "maybe slower" if b_us > a_us else "maybe faster"
    return Change(a_us, b_us, sure_us / min(a_us, b_us), finding)


def problem_change(a: Time, b: Time, threshold: float, problems: int) -> Change:
    """Returns the change in one problem's time. `problems` is how many are being compared."""
    sure_us = _noise_us(a, b, widened(threshold, problems))
    return _change(a.us, b.us, sure_us, _noise_us(a, b, threshold))


def workload_change(timed: Sequence[tuple[int, Time, Time]], threshold: float) -> Change:
    """Returns the change in the total time, taking the problems' noises as independent.

    Each item of `timed` is a problem's calls and its two times.
    """
    a_us = sum(calls * a.us for calls, a, _ in timed)
    b_us = sum(calls * b.us for calls, _, b in timed)
    own_us = math.hypot(*(calls * _noise_us(a, b, threshold) for calls, a, b in timed))
    noise_us = max(own_us, _SHARED_DRIFT * threshold * min(a_us, b_us))
    return _change(a_us, b_us, noise_us, noise_us)
