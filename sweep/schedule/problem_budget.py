"""This module estimates what tuning one problem costs, and how long its search may go on."""

import heapq
import math
from collections.abc import Sequence
from statistics import fmean, mean

from sweep.core.options import Settings
from sweep.core.trials import Trial
from sweep.core.workload import Timing
from sweep.race.elimination import CHECK_LAUNCHES, FINAL, CostEstimate, TimeAllowance, racing_stages
from sweep.race.groups import Grouping
from sweep.search.transfer import Speeds

# Until it is measured, a library's average solution is taken to cost this many default launches.
TRIAL_LAUNCHES = 5
# A problem is begun if it can have the first number of trials, and planned with the second.
_LEAST_TRIALS, USEFUL_TRIALS = 8, 48
_MOST_RACING_SHARE = 0.3
_FINAL_MARGIN = 1.1  # a final that is cut off wastes the whole search
_HELPER_EFFICIENCY = 0.7  # a stage that is spread over GPUs ends with its slowest share


class ProblemBudget:
    """A ProblemBudget is one problem's part of a time budget, with estimates of its costs.

    `cost` and `solutions` are guesses until the candidates are listed, and trials refine the costs.
    The BudgetPlanner keeps `allowance_s`, `clock_s` and `gpus` up to date.
    """

    def __init__(
        self, settings: Settings, timing: Timing, cost: CostEstimate, solutions: int
    ) -> None:
        self._settings, self._timing, self.cost = settings, timing, cost
        self._stages = racing_stages(settings)
        self.solutions = solutions
        self.set_up_s: float | None = None
        self._has_default = False
        self.grouping: Grouping | None = None  # known once the candidates are listed
        self.guessed_finalists = 2
        self.after_final_s = 0.0  # for the probe, any steady final, and verification
        self._finalist_times: tuple[float, ...] = ()  # their times over the default's
        self._tried, self._timed, self._screening_s = 0, 0, 0.0
        self._racing_s = 0.0  # for the stages before the final, were the search to end now
        self._planned_s: float | None = None  # in all, once the search is over
        self.allowance_s = math.inf  # of workers' time, in all
        self.clock_s = math.inf  # until it must be finished
        self.gpus = 1.0  # that it can count on

    def note_listing(self, solutions: int, cost: CostEstimate | None, spent_s: float) -> None:
        self.solutions = min(solutions, self._settings.max_trials or solutions)
        self.set_up_s, self.cost, self._has_default = spent_s, cost or self.cost, bool(cost)

    def note_cost(self, trials: Sequence[Trial], busy_s: float) -> None:
        self._timed, self._screening_s = self._timed + len(trials), self._screening_s + busy_s
        if not self._has_default and (times_us := [t.time_us for t in trials if t.status == "ok"]):
            # Solutions are taken to cost the wall clock in proportion to their times.
            launch_s = busy_s / len(trials) * min(times_us) / mean(times_us)
            if self._timed == len(trials) or min(times_us) < self.cost.launch_us:
                self.cost = CostEstimate(min(times_us), launch_s, CHECK_LAUNCHES * launch_s)

    def note_wait(self, waited_s: float) -> None:
        """Counts a GPU's wait for the compilers as part of what the trials cost."""
        self._screening_s += waited_s

    def note_speeds(self, speeds: Speeds, default: str | None) -> None:
        """Estimates anew what the race would cost, if the search ended with these speeds."""
        self._tried = len(speeds)
        others = {key: speed for key, speed in speeds.items() if speed and key != default}
        unit = 1 if self._has_default else max(others.values(), default=1)
        parts = self.grouping.parts if self.grouping else ()
        warm_keys = self.grouping.warm_keys if self.grouping else ()
        by_group = [[others[key] for key in others if part.holds(key)] for part in parts]
        self._racing_s, costs = 0.0, []
        for group_speeds in by_group or [list(others.values())]:
            leaders = heapq.nlargest(self._stages[0].most, group_speeds)
            costs.append(self.cost._replace(relative_times=tuple(unit / each for each in leaders)))
            best = leaders[0] if leaders else unit
            if len(by_group) < 2:  # only a lone group must keep up with the baseline
                best = max(best, unit)
            for stage in self._stages:
                close = sum(speed * stage.within >= best for speed in leaders)
                entrants = min(max(close, stage.least), stage.most, len(leaders))
                self._racing_s += costs[-1].stage_s(stage, entrants)
        self.cost = max(costs, key=lambda cost: cost.relative_times[:1])  # the slowest group's
        if self.finalists > 2:
            keys = *warm_keys, *(part.default for part in parts)
            times = [unit / others[key] for key in keys if key in others]
            times += [cost.relative_times[0] for cost in costs if cost.relative_times]
            self._finalist_times = tuple(sorted(times))

    @property
    def finalists(self) -> int:
        return self.grouping.most_finalists if self.grouping else self.guessed_finalists

    @property
    def trial_s(self) -> float:
        if self._timed >= _LEAST_TRIALS or (self._timed and not self._has_default):
            return self._screening_s / self._timed
        fixed = self._settings.protocol == "fixed"
        launches = self._timing.cold + self._timing.hot if fixed else 1
        return TRIAL_LAUNCHES * launches * self.cost.launch_s

    @property
    def final_s(self) -> float:
        cost = self.cost._replace(relative_times=self._finalist_times or self.cost.relative_times)
        each = self._timing.cold + max(self._timing.hot - FINAL.least_rounds, 0)
        extra_launches = self.finalists * each * max(fmean(self._finalist_times or [1]), 1)
        rounds_s = cost.stage_s(FINAL, self.finalists - 1)
        return _FINAL_MARGIN * (rounds_s + extra_launches * self.cost.launch_s) + self.after_final_s

    @property
    def final_deadline_s(self) -> float:
        return self.clock_s - self.final_s

    def cost_s(self, trials: int = _LEAST_TRIALS) -> float:
        """Returns the time for a search of this many trials and its final, without set-up."""
        return min(trials, self.solutions) * self.trial_s + self.final_s

    @property
    def most_s(self) -> float:
        """Returns the time for trying and racing every solution, without set-up."""
        racing_s = sum(self.cost.stage_s(s, min(s.most, self.solutions)) for s in self._stages)
        groups = len(self.grouping.parts) if self.grouping else 1
        return self.cost_s(self.solutions) + racing_s * groups

    def affords_all(self, compiling_s: float) -> bool:
        return self.most_s + compiling_s * self.gpus <= self.allowance_s

    @property
    def _effective_gpus(self) -> float:
        return 1 + _HELPER_EFFICIENCY * (self.gpus - 1)

    @property
    def _held_back_s(self) -> float:
        return min(self._racing_s, _MOST_RACING_SHARE * self.allowance_s)

    @property
    def closing_s(self) -> float:
        """Returns the wall time to keep for the race and the final that follow the search."""
        return self.final_s + self._held_back_s / self._effective_gpus

    def search_s(self, spent_s: float) -> float:
        """Returns how much longer the search may go on."""
        allowed_s = self.allowance_s - spent_s - self.final_s - self._held_back_s
        return min(allowed_s, self.clock_s - self.closing_s)

    def is_spent(self, spent_s: float) -> bool:
        """Says whether the search must end.

        The final costs more than a few trials, so the first few run as long as the clock allows.
        """
        worth_it = self._tried < _LEAST_TRIALS and self.final_deadline_s > self.trial_s
        return self.search_s(spent_s) <= 0 and not worth_it

    def close(self, spent_s: float) -> TimeAllowance:
        """Ends the search, and returns the time that is left for the stages before the final."""
        by_clock_s = self.final_deadline_s * self._effective_gpus
        allowed_s = max(self.allowance_s - spent_s - self.final_s, self._held_back_s)
        left_s = max(min(allowed_s, by_clock_s), 0)
        self._planned_s = spent_s + min(left_s, self._racing_s) + self.final_s
        return TimeAllowance(left_s, self.cost)

    def demand(self, spent_s: float, usual_set_up_s: float) -> tuple[float, float, float]:
        """Returns the time that it can use well, the most it can use, and the least it needs.

        All three count from the problem's start, so they include `spent_s`.
        """
        committed_s = spent_s + self.final_s
        if self._planned_s is not None:
            return (max(self._planned_s, committed_s),) * 3
        set_up_s = usual_set_up_s if self.set_up_s is None else self.set_up_s
        committed_s = max(set_up_s + self.cost_s(), committed_s)
        most_s = max(set_up_s, spent_s - self._tried * self.trial_s) + self.most_s
        return set_up_s + self.cost_s(USEFUL_TRIALS), max(most_s, committed_s), committed_s
