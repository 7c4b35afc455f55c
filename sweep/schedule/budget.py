"""This module shares what is left of a budget among the problems of one device model."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.core.options import Settings
from sweep.core.workload import Entry, LayerSequence
from sweep.race.elimination import CostEstimate
from sweep.schedule.problem_budget import TRIAL_LAUNCHES, USEFUL_TRIALS, ProblemBudget
from sweep.schedule.problem_job import Phase, ProblemJob

_GUESSED_SOLUTIONS, _GUESSED_SET_UP_S = 1000, 0.05
_REMEMBERED = 15  # the latest problems, from which typical costs are taken
_PASS_ROUNDS = 20  # untuned and tuned, together and by layer, a few times each


def share_out(
    seconds: float,
    weights: NDArray[Any],
    useful_s: NDArray[Any],
    most_s: NDArray[Any],
    committed_s: NDArray[Any],
) -> NDArray[Any]:
    """Returns each problem's time, for problems in starting order. The last ones may get 0.

    A search's loss falls about as one over its length. The weighted loss is then smallest when each
    search is stretched by the root of its worth, which is its weight per second of tuning.
    """
    worth = weights / useful_s
    # A problem is only reached through those before it.
    entry_worth = np.minimum.accumulate(np.where(committed_s > 0, np.inf, worth))

    def shares_s(threshold: float) -> NDArray[Any]:
        wanted_s = np.minimum(useful_s * np.sqrt(np.maximum(worth / threshold, 1)), most_s)
        return np.asarray(np.maximum(np.where(entry_worth >= threshold, wanted_s, 0), committed_s))

    low, high = np.log(worth.min()) - 60, np.log(worth.max()) + 1
    for _ in range(30):
        halfway = (low + high) / 2
        fits = shares_s(np.exp(halfway)).sum() <= seconds
        low, high = (low, halfway) if fits else (halfway, high)
    return shares_s(np.exp(low))  # a little too much, which the end of the queue pays for


class BudgetPlanner:
    """A BudgetPlanner divides the time for searches among the problems of one device queue.

    The problems of `queue` start in its order. `times_us` holds their defaults' times, by id.
    """

    def __init__(
        self,
        settings: Settings,
        queue: Sequence[Entry],
        times_us: Mapping[str, float],
        after_final_s: Callable[[Entry], float],
    ) -> None:
        self._settings, self._times_us, self._after_final_s = settings, times_us, after_final_s
        self._recent: deque[ProblemBudget] = deque(maxlen=_REMEMBERED)
        budgets = [self._guess(entry, 0) for entry in queue]
        self._weights = np.array([self._weight(entry) for entry in queue])
        self._trial_s = np.array([budget.trial_s for budget in budgets])
        self._final_s = np.array([budget.final_s for budget in budgets])
        self.unclaimed_s = 0.0  # what is left once the problems under way have their minimum

    def _weight(self, entry: Entry) -> float:
        return entry.calls * self._times_us[entry.problem.id]

    def _guess(self, entry: Entry, solutions: int) -> ProblemBudget:
        cost = CostEstimate.guess(self._times_us[entry.problem.id])
        budget = ProblemBudget(self._settings, entry.timing, cost, solutions)
        budget.guessed_finalists = self._usual_finalists()
        budget.after_final_s = self._after_final_s(entry)
        return budget

    def _usual_finalists(self) -> int:
        return median_low([budget.finalists for budget in self._recent if budget.grouping] or [2])

    def _typical_costs(self) -> tuple[float, int, float]:
        """Returns the medians of set-up time, solutions, and a trial's cost over its guess."""
        if not (listed := [budget for budget in self._recent if budget.set_up_s is not None]):
            return _GUESSED_SET_UP_S, self._settings.max_trials or _GUESSED_SOLUTIONS, 1
        return (
            median_low(budget.set_up_s or 0 for budget in listed),
            median_low(budget.solutions for budget in listed),
            median_low(each.trial_s / each.cost.launch_s / TRIAL_LAUNCHES for each in listed),
        )

    def least_s(self, entry: Entry) -> float:
        """Returns the least time in which a problem can be set up, searched and decided."""
        set_up_s, solutions, _ = self._typical_costs()
        return set_up_s + self._guess(entry, solutions).cost_s()

    def open_budget(self, entry: Entry) -> ProblemBudget:
        """Returns a budget for a problem that starts now, and reserves its least time."""
        self.unclaimed_s -= self.least_s(entry)
        self._recent.append(self._guess(entry, self._typical_costs()[1]))
        return self._recent[-1]

    def pass_s(self, sequence: LayerSequence) -> float:
        """Returns the expected time for timing a layer sequence."""
        launches = 2 * sequence.timing.cold + _PASS_ROUNDS * sequence.timing.hot
        return sum(
            self._typical_costs()[0]
            + launches * CostEstimate.guess(self._times_us[problem.id]).launch_s
            for layer in sequence.layers
            if (problem := layer.problem)
        )

    def allocate(
        self, jobs: Sequence[ProblemJob], unstarted: int, clock_s: float, gpus: int
    ) -> None:
        """Sets the allowances of the jobs under way, leaving time for the last `unstarted`."""
        set_up_s, solutions, cost_factor = self._typical_costs()
        rest = slice(len(self._weights) - unstarted, None)
        final_s = self._final_s[rest] * self._usual_finalists() / 2  # it was guessed for two
        trial_s, fixed_s = self._trial_s[rest] * cost_factor, set_up_s + final_s
        useful_s, most_s = (fixed_s + trials * trial_s for trials in (USEFUL_TRIALS, solutions))
        budgets = [(job, job.budget) for job in jobs if job.budget]
        demands = [budget.demand(job.spent_s, set_up_s) for job, budget in budgets]
        active_useful_s, active_most_s, active_committed_s = np.reshape(demands, (-1, 3)).T
        seconds = clock_s * gpus + sum(job.spent_s for job in jobs)
        self.unclaimed_s = seconds - active_committed_s.sum()
        if not budgets:
            return
        weights = np.append([self._weight(job.entry) for job, _ in budgets], self._weights[rest])
        most_s = np.append(active_most_s, most_s)
        # An exhaustive search that was asked for is not cut short for a lighter problem's sake.
        if self._settings.search == "exhaustive":
            useful_s, active_committed_s = most_s, active_most_s
        else:
            useful_s = np.minimum(np.append(active_useful_s, useful_s), most_s)
        committed_s = np.append(active_committed_s, np.zeros(unstarted))
        shares_s = share_out(seconds, weights, useful_s, most_s, committed_s)
        # What nobody claims goes to the searches under way, since their costs are estimates.
        searching = sum(job.phase is not Phase.RACING for job, _ in budgets)
        spare_s = max(seconds - shares_s.sum(), 0) / max(searching, 1)
        closing_s = sum(budget.closing_s for _, budget in budgets)
        for (_, budget), share_s in zip(budgets, shares_s.tolist(), strict=False):
            budget.allowance_s, budget.gpus = share_s + spare_s, max(gpus / len(budgets), 1)
            # Where problems outnumber GPUs, each must leave time for the others' races too.
            others_s = closing_s - budget.closing_s if len(budgets) > gpus else 0
            budget.clock_s = clock_s - others_s / gpus
