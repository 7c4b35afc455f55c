"""What finished searches found, kept for the problems that come after them."""

import math
import random
from collections import deque
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from sweep.search.parameters import Encoder
from sweep.workload.problem import Problem

# A solution's speed, in any unit that is the same within its problem. A failure has 0.
Speeds = Mapping[str, float]

_MOST_LESSONS, _ROWS_PER_LESSON = 512, 160
_MOST_NEAREST, _MOST_NEAREST_ROWS = 64, 1600
_OTHER_KIND_DISTANCE = 4  # other types or transposes count as much as a size 16 times as large


class Lesson(NamedTuple):
    problem: Problem
    speeds: Speeds  # fastest first


def condensed(speeds: Speeds, rows: int) -> Speeds:
    """Fastest first: half are the leaders, and half a sample that shows what is slow."""
    ranked = sorted(speeds, key=lambda key: -speeds[key])
    if len(ranked) > rows:
        ranked[rows // 2 :] = random.Random(0).sample(ranked[rows // 2 :], rows // 2)
    return {key: speeds[key] for key in ranked}


def _distance(one: Problem, other: Problem) -> float:
    sizes = zip(*((each.m, each.n, each.k, each.batch) for each in (one, other)), strict=True)
    kinds = {(each.types, each.trans_a, each.trans_b) for each in (one, other)}
    return sum(abs(math.log2(a / b)) for a, b in sizes) + _OTHER_KIND_DISTANCE * (len(kinds) - 1)


class Experience:
    """Of one device model. `compute_units` is 0 where that is not known."""

    def __init__(self, compute_units: int = 0) -> None:
        self.compute_units, self.encoder = compute_units, Encoder()
        self._lessons: deque[Lesson] = deque(maxlen=_MOST_LESSONS)

    def add(self, problem: Problem, speeds: Speeds) -> None:
        if any(speeds.values()):
            self._lessons.append(Lesson(problem, condensed(speeds, _ROWS_PER_LESSON)))

    def leaders(self, problem: Problem, count: int) -> list[str]:
        leaders = [list(lesson.speeds)[:count] for lesson in self.nearest(problem)[:count]]
        in_turns = (each[rank] for rank in range(count) for each in leaders if rank < len(each))
        return list(dict.fromkeys(in_turns))[:count]

    def nearest(self, problem: Problem) -> list[Lesson]:
        """The nearest first, and as many as a model can fit in a moment."""
        ordered = sorted(self._lessons, key=lambda lesson: _distance(problem, lesson.problem))
        totals = accumulate(len(lesson.speeds) for lesson in ordered[:_MOST_NEAREST])
        return ordered[: sum(total <= _MOST_NEAREST_ROWS for total in totals)]
