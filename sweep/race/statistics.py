"""This module computes confidence intervals for gains, and tests whether a gain is real."""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import NamedTuple

from sweep.core.trials import BLOCK_STAGES, Trial

CONFIDENCE = 0.99
# Below this a gain is a near tie, however sure: it would come and go from run to run.
LEAST_GAIN = 1.005
# Student's t at that confidence, from one degree of freedom up. Importing SciPy for these would
# leave a GPU idle for a third of a second.
T_QUANTILES = (63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169, 3.106)


class Speedup(NamedTuple):
    """A Speedup is one solution's time over another's, with the bounds of its interval."""

    low: float
    value: float
    high: float
    typical: float  # the ratio in the middle round, which drift between rounds cannot move

    @property
    def is_promising(self) -> bool:
        return min(self.value, self.typical) >= LEAST_GAIN

    @property
    def is_gain(self) -> bool:
        return self.low > 1 and self.is_promising

    @property
    def is_loss(self) -> bool:
        return self.high < 1 and max(self.value, self.typical) <= 1 / LEAST_GAIN


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """Returns a confidence interval for the median, assuming nothing about the noise's shape."""
    size, ordered = len(values), sorted(values)
    allowed_ways, ways, cut = (1 - CONFIDENCE) / 2 * 2**size, 1, 0
    while (ways := ways + math.comb(size, cut + 1)) <= allowed_ways:
        cut += 1
    return ordered[cut], ordered[-1 - cut]


def mean_interval(ratios: Sequence[float]) -> tuple[float, float]:
    """Returns Student's interval for the geometric mean of at least two ratios."""
    logs = [math.log(ratio) for ratio in ratios]
    quantile = T_QUANTILES[min(len(logs) - 1, len(T_QUANTILES)) - 1]
    margin = quantile * stdev(logs) / math.sqrt(len(logs))
    return math.exp(fmean(logs) - margin), math.exp(fmean(logs) + margin)


def speedup(base: Trial, other: Trial) -> Speedup:
    """Returns how much faster `other` is than `base`, from the rounds in which both ran.

    Blocks are too few for the sign test, and each is a mean already, so they get Student's
    interval.
    """
    ratios = [a / b for a, b in zip(base.samples_us, other.samples_us, strict=False)]
    low, high = (mean_interval if base.stage in BLOCK_STAGES else median_interval)(ratios)
    value = base.time_us / other.time_us
    return Speedup(min(low, value), value, max(high, value), median(ratios))
