"""One problem's part of a budget: what tuning it costs, and how long its search may go on."""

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

# Until it is measured: a library's average solution, against the default's launch.
TRIAL_LAUNCHES = 5
# A problem is begun if it can have the first number of trials, and planned with the second.
_LEAST_TRIALS, USEFUL_TRIALS = 8, 48
_MOST_RACING_SHARE = 0.3
_FINAL_MARGIN = 1.1  # a final that is cut off wastes the whole search
_HELPER_EFFICIENCY = 0.7  # a stage that is spread over GPUs ends with its slowest share


class ProblemBudget:
    def __init__(
        self, settings: Settings, timing: Timing, cost: CostEstimate, solutions: int
    ) -> None:
        """`cost` and `solutions` are guesses, for the time before the survey."""
        self._settings, self._timing, self.cost = settings, timing, cost
        self._stages = racing_stages(settings)
        self.solutions = solutions
        self.set_up_s: float | None = None
        self._has_default = False
        self.grouping: Grouping | None = None  # known from the survey
        self.guessed_finalists = 2
        self.after_final_s = 0.0  # for the probe, any steady final, and verification
        self._finalist_shares: tuple[float, ...] = ()  # their times over the default's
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
        """A GPU's wait for the compilers is part of what the trials cost."""
        self._screening_s += waited_s

    def note_speeds(self, speeds: Speeds, default: str | None) -> None:
        self._tried = len(speeds)
        rivals = {key: speed for key, speed in speeds.items() if speed and key != default}
        unit = 1 if self._has_default else max(rivals.values(), default=1)
        parts, warm_keys = (
            (self.grouping.parts, self.grouping.warm_keys) if self.grouping else ((), ())
        )
        fields = [[rivals[key] for key in rivals if part.holds(key)] for part in parts]
        self._racing_s, costs = 0.0, []
        for field in fields or [list(rivals.values())]:
            leaders = heapq.nlargest(self._stages[0].most, field)
            costs.append(self.cost._replace(rival_shares=tuple(unit / each for each in leaders)))
            # Only a lone field must keep up with the yardstick.
            best = max(leaders[:1] + [unit] * (len(fields) < 2), default=unit)
            for stage in self._stages:
                close = sum(speed * stage.within >= best for speed in leaders)
                entrants = min(max(close, stage.least), stage.most, len(leaders))
                self._racing_s += costs[-1].stage_s(stage, entrants)
        self.cost = max(costs, key=lambda cost: cost.rival_shares[:1])  # the dearest field's
        if self.finalists > 2:
            keys = *warm_keys, *(part.default for part in parts)
            shares = [unit / rivals[key] for key in keys if key in rivals]
            shares += [share for cost in costs for share in cost.rival_shares[:1]]
            self._finalist_shares = tuple(sorted(shares))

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
        cost = self.cost._replace(rival_shares=self._finalist_shares or self.cost.rival_shares)
        each = self._timing.cold + max(self._timing.hot - FINAL.least_rounds, 0)
        asked = self.finalists * each * max(fmean(self._finalist_shares or [1]), 1)
        rounds_s = cost.stage_s(FINAL, self.finalists - 1)
        return _FINAL_MARGIN * (rounds_s + asked * self.cost.launch_s) + self.after_final_s

    @property
    def final_deadline_s(self) -> float:
        return self.clock_s - self.final_s

    def cost_s(self, trials: int = _LEAST_TRIALS) -> float:
        """Of a search this long and its final, set-up aside."""
        return min(trials, self.solutions) * self.trial_s + self.final_s

    @property
    def most_s(self) -> float:
        """For trying every solution, set-up aside."""
        fields = ((stage, min(stage.most, self.solutions)) for stage in self._stages)
        racing_s = sum(self.cost.stage_s(*field) for field in fields)
        return self.cost_s(self.solutions) + racing_s * (
            len(self.grouping.parts) if self.grouping else 1
        )

    def affords_all(self, compiling_s: float) -> bool:
        return self.most_s + compiling_s * self.gpus <= self.allowance_s

    @property
    def _pooled(self) -> float:
        return 1 + _HELPER_EFFICIENCY * (self.gpus - 1)

    @property
    def _held_back_s(self) -> float:
        return min(self._racing_s, _MOST_RACING_SHARE * self.allowance_s)

    @property
    def closing_s(self) -> float:
        """On the clock, for the race after the search."""
        return self.final_s + self._held_back_s / self._pooled

    def search_s(self, spent_s: float) -> float:
        allowed_s = self.allowance_s - spent_s - self.final_s - self._held_back_s
        return min(allowed_s, self.clock_s - self.closing_s)

    def is_spent(self, spent_s: float) -> bool:
        """The final costs more than a few trials, so those are had while the clock allows."""
        worth_it = self._tried < _LEAST_TRIALS and self.final_deadline_s > self.trial_s
        return self.search_s(spent_s) <= 0 and not worth_it

    def close(self, spent_s: float) -> TimeAllowance:
        """The search is over. Returns the room that is left for the stages before the final."""
        by_clock_s = self.final_deadline_s * self._pooled
        allowed_s = max(self.allowance_s - spent_s - self.final_s, self._held_back_s)
        left_s = max(min(allowed_s, by_clock_s), 0)
        self._planned_s = spent_s + min(left_s, self._racing_s) + self.final_s
        return TimeAllowance(left_s, self.cost)

    def demand(self, spent_s: float, usual_set_up_s: float) -> tuple[float, float, float]:
        """What is of use, the most, and what cannot be taken back, all counted from the start."""
        committed_s = spent_s + self.final_s
        if self._planned_s is not None:
            return (max(self._planned_s, committed_s),) * 3
        set_up_s = usual_set_up_s if self.set_up_s is None else self.set_up_s
        committed_s = max(set_up_s + self.cost_s(), committed_s)
        most_s = max(set_up_s, spent_s - self._tried * self.trial_s) + self.most_s
        return set_up_s + self.cost_s(USEFUL_TRIALS), max(most_s, committed_s), committed_s
