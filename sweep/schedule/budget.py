"""Shares what is left of a budget among the problems of one device model."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.measure.bracket import Pace
from sweep.schedule.problem_job import ProblemJob
from sweep.schedule.purse import TRIAL_LAUNCHES, USEFUL_TRIALS, Purse
from sweep.settings import Settings
from sweep.workload.workload import Entry, LayerSequence

_GUESSED_SOLUTIONS, _GUESSED_SET_UP_S = 1000, 0.05
_REMEMBERED = 15
_PASS_ROUNDS = 20  # as filed and tuned, together and by layer, a few times each


def share_out(
    seconds: float,
    weights: NDArray[Any],
    useful_s: NDArray[Any],
    most_s: NDArray[Any],
    committed_s: NDArray[Any],
) -> NDArray[Any]:
    """Each problem's time, for problems in the order in which they start. The last may get 0.

    A search's loss falls about as one over its length. The weighted loss is then smallest when
    each search is stretched by the root of its worth, which is its weight per second of tuning.
    """
    worth = weights / useful_s
    # A problem is only reached through those before it.
    entry_worth = np.minimum.accumulate(np.where(committed_s > 0, np.inf, worth))

    def shares_s(threshold: float) -> NDArray[Any]:
        wanted_s = np.minimum(useful_s * np.sqrt(np.maximum(worth / threshold, 1)), most_s)
        return np.asarray(np.maximum(wanted_s * (entry_worth >= threshold), committed_s))

    low, high = np.log(worth.min()) - 60, np.log(worth.max()) + 1
    for _ in range(30):
        halfway = (low + high) / 2
        fits = shares_s(np.exp(halfway)).sum() <= seconds
        low, high = (low, halfway) if fits else (halfway, high)
    return shares_s(np.exp(low))  # a little too much, which the end of the queue pays for


class Budget:
    """A budget is the time for searches. `queue` starts in its order; `times_us` is by id."""

    def __init__(
        self,
        settings: Settings,
        queue: Sequence[Entry],
        times_us: Mapping[str, float],
        after_final_s: Callable[[Entry], float],
    ) -> None:
        self._settings, self._times_us, self._after_final_s = settings, times_us, after_final_s
        self._recent: deque[Purse] = deque(maxlen=_REMEMBERED)
        purses = [self._guess(entry, 0) for entry in queue]
        self._weights = np.array([self._weight(entry) for entry in queue])
        self._trial_s = np.array([purse.trial_s for purse in purses])
        self._final_s = np.array([purse.final_s for purse in purses])
        self.unclaimed_s = 0.0  # beyond what the problems under way cannot do without

    def _weight(self, entry: Entry) -> float:
        return entry.calls * self._times_us[entry.problem.id]

    def _guess(self, entry: Entry, solutions: int) -> Purse:
        pace = Pace.guess(self._times_us[entry.problem.id])
        purse = Purse(self._settings, entry.timing, pace, solutions)
        purse.guessed_finalists = self._usual_finalists()
        purse.after_final_s = self._after_final_s(entry)
        return purse

    def _usual_finalists(self) -> int:
        return median_low([purse.finalists for purse in self._recent if purse.draw] or [2])

    def _lessons(self) -> tuple[float, int, float]:
        """Typical so far: set-up in seconds, solutions, and a trial's cost over its guess."""
        if not (surveyed := [purse for purse in self._recent if purse.set_up_s is not None]):
            return _GUESSED_SET_UP_S, self._settings.max_trials or _GUESSED_SOLUTIONS, 1
        return (
            median_low(purse.set_up_s or 0 for purse in surveyed),
            median_low(purse.solutions for purse in surveyed),
            median_low(p.trial_s / p.pace.launch_s / TRIAL_LAUNCHES for p in surveyed),
        )

    def least_s(self, entry: Entry) -> float:
        set_up_s, solutions, _ = self._lessons()
        return set_up_s + self._guess(entry, solutions).cost_s()

    def open_purse(self, entry: Entry) -> Purse:
        self.unclaimed_s -= self.least_s(entry)
        self._recent.append(self._guess(entry, self._lessons()[1]))
        return self._recent[-1]

    def pass_s(self, sequence: LayerSequence) -> float:
        launches = 2 * sequence.timing.cold + _PASS_ROUNDS * sequence.timing.hot
        return sum(
            self._lessons()[0] + launches * Pace.guess(self._times_us[problem.id]).launch_s
            for layer in sequence.layers
            if (problem := layer.problem)
        )

    def ration(self, jobs: Sequence[ProblemJob], unstarted: int, clock_s: float, gpus: int) -> None:
        """Set the allowances of the jobs under way, with the queue's last `unstarted` in mind."""
        set_up_s, solutions, dearness = self._lessons()
        rest = slice(len(self._weights) - unstarted, None)
        final_s = self._final_s[rest] * self._usual_finalists() / 2  # it was guessed for two
        trial_s, fixed_s = self._trial_s[rest] * dearness, set_up_s + final_s
        useful_s, most_s = (fixed_s + trials * trial_s for trials in (USEFUL_TRIALS, solutions))
        purses = [(job, job.purse) for job in jobs if job.purse]
        own = np.array([purse.claim(job.spent_s, set_up_s) for job, purse in purses]).reshape(-1, 3)
        spent_s = sum(job.spent_s for job in jobs)
        seconds = clock_s * gpus + spent_s
        self.unclaimed_s = seconds - own[:, 2].sum()
        if not purses:
            return
        weights = np.append([self._weight(job.entry) for job, _ in purses], self._weights[rest])
        most_s = np.append(own[:, 1], most_s)
        # An exhaustive search that was asked for is not cut short for a lighter problem's sake.
        whole = self._settings.search == "exhaustive"
        useful_s = most_s if whole else np.minimum(np.append(own[:, 0], useful_s), most_s)
        committed_s = np.append(own[:, 1 if whole else 2], np.zeros(unstarted))
        shares_s = share_out(seconds, weights, useful_s, most_s, committed_s)
        # What nobody claims goes to the searches under way, since their costs are estimates.
        searching = sum(not job.search_is_over for job, _ in purses)
        spare_s = max(seconds - shares_s.sum(), 0) / max(searching, 1)
        closing_s = sum(purse.closing_s for _, purse in purses)
        for (_, purse), share_s in zip(purses, shares_s.tolist(), strict=False):
            purse.allowance_s, purse.gpus = share_s + spare_s, max(gpus / len(purses), 1)
            purse.clock_s = clock_s - (closing_s - purse.closing_s) * (len(purses) > gpus) / gpus
