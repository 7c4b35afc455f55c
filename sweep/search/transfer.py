"""This module keeps what finished searches found, for the problems that come after them."""

import random
from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.core.problem import Problem
from sweep.core.trials import in_turns, split_key
from sweep.search.parameters import Encoder

# A solution's speed, in any unit that is the same within its problem. A failure has 0.
Speeds = Mapping[str, float]

_MOST_PRIORS, _ROWS_PER_PRIOR = 2048, 160
_MOST_NEAREST, _PRIORS_GIVING_LEADERS = 16, 8
_NEARBY_DOUBLINGS = 3
_OTHER_KIND_DISTANCE = 4  # other types or transposes count as much as a size 16 times as large


class PriorResult(NamedTuple):
    """A PriorResult holds the speeds that an earlier search measured on its problem."""

    problem: Problem
    speeds: Speeds  # fastest first


def condensed(speeds: Speeds, rows: int) -> Speeds:
    """Returns at most `rows`, fastest first: half are the leaders, half a sample of the rest."""
    ranked = sorted(speeds, key=lambda key: -speeds[key])
    if len(ranked) > rows:
        sample = random.Random(0).sample(range(rows // 2, len(ranked)), rows // 2)
        ranked[rows // 2 :] = [ranked[place] for place in sorted(sample)]
    return {key: speeds[key] for key in ranked}


def kernel_family(problem: Problem) -> Hashable:
    """Returns what problems must have in common to be served by the same kernels."""
    family = problem.types, problem.trans_a, problem.trans_b
    return (*family, "moe") if problem.experts else family


def _log_sizes(problem: Problem) -> NDArray[np.float64]:
    return np.log2([problem.n, problem.m, problem.k, problem.batch], dtype=float)


def distances(problems: list[Problem]) -> NDArray[np.float64]:
    """Returns how many doublings of a size lie between each pair of problems."""
    sizes, kinds = np.array(list(map(_log_sizes, problems))), list(map(kernel_family, problems))
    numbers = np.array(list(map(kinds.index, kinds)))
    apart: NDArray[np.float64] = np.abs(sizes[:, None] - sizes).sum(axis=2)
    apart += _OTHER_KIND_DISTANCE * np.not_equal.outer(numbers, numbers)
    return apart


class TransferHistory:
    """A TransferHistory holds one provider's prior results, and finds those near a problem.

    `compute_units` is 0 where the device's count is not known.
    """

    def __init__(self, compute_units: int = 0) -> None:
        self.compute_units, self.encoder = compute_units, Encoder()
        self.built: set[Hashable] = set()  # by `Space.code_of`, what some search has asked for
        self._places: dict[Problem, int] = {}  # the oldest first
        self._priors: dict[int, PriorResult] = {}  # by place, as are the arrays
        self._sizes, self._kinds = np.zeros((4, _MOST_PRIORS)), np.zeros(_MOST_PRIORS, int)
        self._kind_numbers: dict[Hashable, int] = {}

    def add(self, problem: Problem, speeds: Speeds) -> None:
        """Stores a prior result. It replaces the problem's last one or, when full, the oldest."""
        if not any(speeds.values()):
            return
        place = self._places.pop(problem, len(self._priors))
        if place == _MOST_PRIORS:
            place = self._places.pop(next(iter(self._places)))
        self._places[problem] = place
        self._priors[place] = PriorResult(problem, condensed(speeds, _ROWS_PER_PRIOR))
        self._sizes[:, place] = _log_sizes(problem)
        numbers = self._kind_numbers
        self._kinds[place] = numbers.setdefault(kernel_family(problem), len(numbers))

    def nearest(self, problem: Problem) -> list[PriorResult]:
        """Returns the prior results of the most similar problems, the nearest first."""
        return self._first(np.add(*self._distances(problem)), _MOST_NEAREST)

    def leaders(self, problem: Problem, count: int) -> list[str]:
        """Returns the nearest problems' fastest solutions, in turns and without repeats.

        Problems that differ only in n come before all others.
        """
        in_n, in_the_rest = self._distances(problem)
        order = np.where(in_the_rest > 0, in_n + in_the_rest, -1 / (1 + in_n))
        rankings = [
            takewhile(prior.speeds.get, islice(prior.speeds, count))  # up to the first failure
            for prior in self._first(order, _PRIORS_GIVING_LEADERS)
        ]
        return list(dict.fromkeys(in_turns(rankings)))[:count]

    def trials_nearby(self, problem: Problem) -> int:
        """Counts the stored trials of problems that differ only in n, and not by much."""
        in_n, in_the_rest = self._distances(problem)
        places = np.flatnonzero((in_the_rest == 0) & (in_n <= _NEARBY_DOUBLINGS))
        return sum(len(self._priors[place].speeds) for place in places.tolist())

    def _distances(self, problem: Problem) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Returns each prior result's distance in n, and in everything else."""
        used = len(self._priors)
        apart = np.abs(self._sizes[:, :used] - _log_sizes(problem)[:, None])
        is_other_kind = self._kinds[:used] != self._kind_numbers.get(kernel_family(problem), -1)
        return apart[0], apart[1:].sum(axis=0) + _OTHER_KIND_DISTANCE * is_other_kind

    def _first(self, order: NDArray[np.float64], count: int) -> list[PriorResult]:
        return [self._priors[place] for place in np.argsort(order, kind="stable")[:count].tolist()]


class ProviderHistories:
    """ProviderHistories holds one device model's TransferHistory for each provider."""

    def __init__(self, compute_units: int = 0) -> None:
        self._histories = defaultdict[str, TransferHistory](lambda: TransferHistory(compute_units))

    def of(self, provider: str) -> TransferHistory:
        return self._histories[provider]

    def add(self, problem: Problem, speeds: Speeds) -> None:
        by_provider = defaultdict[str, dict[str, float]](dict)
        for key, speed in speeds.items():
            by_provider[split_key(key)[0]][key] = speed
        for provider, own in by_provider.items():
            self.of(provider).add(problem, own)

    def leaders(self, problem: Problem, count: int) -> list[str]:
        """Returns up to `count` of each provider's leaders, in turns."""
        return list(in_turns(each.leaders(problem, count) for each in self._histories.values()))
