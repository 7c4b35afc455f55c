"""This module estimates default times. A problem's weight is its calls times its default's time."""

from collections.abc import Mapping, Sequence

import numpy as np

from sweep.core.problem import Problem
from sweep.core.workload import Entry

# Moving a value costs a GPU about as much as this many operations, and a launch as many as this.
_FLOPS_PER_ELEMENT, _FLOPS_PER_LAUNCH = 300, 1e6
_GUESSED_FLOPS_PER_US = 5e8


def work_flops(problem: Problem) -> float:
    return problem.flops + _FLOPS_PER_ELEMENT * problem.elements + _FLOPS_PER_LAUNCH


def default_times_us(entries: Sequence[Entry], measured_us: Mapping[str, float]) -> list[float]:
    """Returns the time of each entry's default, from `measured_us` if that has the problem's id.

    The other times are estimated from measured problems of about as much work.
    """
    work = np.log([work_flops(entry.problem) for entry in entries])
    known = sorted(
        (log_work, np.log(measured_us[entry.problem.id]) - log_work)
        for log_work, entry in zip(work, entries, strict=True)
        if entry.problem.id in measured_us
    )
    points = np.array(known or [(0, -np.log(_GUESSED_FLOPS_PER_US))])
    estimates_us = np.exp(work + np.interp(work, points[:, 0], points[:, 1])).tolist()
    return [
        measured_us.get(entry.problem.id, estimate_us)
        for entry, estimate_us in zip(entries, estimates_us, strict=True)
    ]
