"""This module runs one provider's search of a problem, and chooses its batch sizes and length."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import Trial
from sweep.search.genetic import Genetic
from sweep.search.space import Space
from sweep.search.stopping import more_trials_pay, rest_is_cheap
from sweep.search.strategy import Adaptive, Strategy
from sweep.search.surrogate import Surrogate
from sweep.search.transfer import TransferHistory

_STRATEGIES = {"exhaustive": Strategy, "random": Strategy, "genetic": Genetic, "model": Surrogate}
# Without --max-trials or --budget, a search tries this share of its space, within these bounds.
_USUAL_SHARE, _LEAST_USUAL_TRIALS, _MOST_USUAL_TRIALS = 0.04, 100, 2000
_ROUNDS, _LEAST_ROUNDS = 10, 4
_FIRST_TIMED_BATCH, _LARGEST_ADAPTIVE_BATCH, _LARGEST_BATCH = 8, 512, 20_000
_FIRST_SELF_STOPPING_BATCH = 16
# Searches that share code fill the compilers together, and each is charged only part of the wait.
_SHARED_CODE_COST = 2.5

# A fit job fits a strategy to the trials so far, and returns its ranking of untried keys.
FitJob = Callable[[], Sequence[str]]


def speed_of(trial: Trial) -> float:
    return (trial.baseline_us or 1) / trial.time_us if trial.status == "ok" else 0.0


def usual_trials(size: int) -> int:
    wanted = max(math.ceil(_USUAL_SHARE * size), _LEAST_USUAL_TRIALS)
    return min(wanted, _MOST_USUAL_TRIALS, size)


class Search:
    """A Search proposes one provider's solutions in batches, and collects their speeds.

    Every method is quick. The slow part, ranking, is handed out as a fit job, whose result may come
    late.
    """

    def __init__(
        self,
        name: str,
        problem: Problem,
        space: Space,
        settings: Settings,
        transfer: TransferHistory,
        urgent: Sequence[str] = (),  # tried before any other, whatever the strategy
    ) -> None:
        self._urgent = urgent
        self.name, self.space, self._built = name, space, transfer.built
        self._strategy = _STRATEGIES[name](problem, space, settings.seed, transfer)
        self._adaptive = self._strategy if isinstance(self._strategy, Adaptive) else None
        caps = settings.max_trials, None if name == "exhaustive" else space.most_trials
        cap = min(filter(None, caps), default=None)
        self._capped = cap is not None
        self._timed = settings.budget_s is not None
        unbounded = self._timed or name == "exhaustive"
        wanted = cap or (space.size if unbounded else usual_trials(space.size))
        # With neither a count nor a time from the user, the default search finds its own end.
        self._stops_itself = settings.search == "auto" and settings.stops_early
        self._stops_itself &= not (unbounded or settings.max_trials)
        self._reviewed_at = 0  # how many speeds the last review knew
        # One kernel's configs rank much alike at nearby token counts. A library's kernels do not.
        self._borrowed = transfer.trials_nearby(problem) if space.shares_code else 0
        if self._stops_itself:
            wanted = cap or _MOST_USUAL_TRIALS
        self.limit = min(wanted, space.size)
        self.speeds: dict[str, float] = {}
        self._proposed: set[str] = set()
        self._shuffled = space.shuffled(self._strategy.rng("order"))
        opening = self._strategy.opening(self._batch)
        self._ranking = deque([space.default, *opening] if space.default else opening)
        # How many the current ranking is good for. With nothing to go on, the first look is wide.
        self._due = len(self._ranking) if opening else 2 * self._batch
        self._ranked_at = 0  # how many speeds that ranking knew
        self._fitting = self._spare_taken = False

    @property
    def _batch(self) -> int:
        if not self._adaptive:
            return _LARGEST_BATCH
        usual = math.ceil(min(self.limit, _MOST_USUAL_TRIALS) / _ROUNDS)
        open_ended = self._timed or self._stops_itself
        least = min(usual, _FIRST_TIMED_BATCH if self._timed else _FIRST_SELF_STOPPING_BATCH)
        least = least if open_ended else usual
        growing = len(self.speeds) // 5 if open_ended or self._capped else 0
        least = max(least, min(self.space.least_batch, self.limit // _LEAST_ROUNDS))
        return min(max(least, growing, 2), _LARGEST_ADAPTIVE_BATCH)

    @property
    def left(self) -> int:
        return max(self.limit - len(self._proposed), 0)

    @property
    def expected_trials(self) -> int:
        if not self._stops_itself:
            return self.limit
        return min(max(len(self.speeds) * 5 // 4, _LEAST_USUAL_TRIALS * 3 // 2), self.limit)

    def observe(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if trial.key not in self._proposed:  # from before a resume
                self._propose([trial.key], 1)
                self._due = max(self._due - 1, 0)
            if trial.key not in self.speeds or trial.status != "ok":
                self.speeds[trial.key] = speed_of(trial)

    def review(self, spent_s: float, importance: float) -> None:
        """Ends the default search if more trials would not pay, or tries all if that is cheap."""
        if not self._stops_itself or self._reviewed_at == len(self.speeds):
            return
        self._reviewed_at, space = len(self.speeds), self.space
        if space.shares_code and space.needs_compiling:
            spent_s *= _SHARED_CODE_COST
        may_try_all = not (space.needs_compiling or self._capped)
        if may_try_all and rest_is_cheap(len(self.speeds), space.size, spent_s):
            self.name, self.limit = "exhaustive", space.size
            self._adaptive, self._stops_itself = None, False
        elif not more_trials_pay(list(self.speeds.values()), spent_s, importance, self._borrowed):
            self.limit, self._stops_itself = len(self._proposed), False

    def _propose(self, offered: Iterable[str], most: int) -> list[str]:
        untried, keys = (key for key in offered if key not in self._proposed), []
        for key in islice(untried, most):
            self._proposed.add(key)
            keys.append(key)
        if self.space.shares_code:
            self._built.update(map(self.space.code_of, keys))
        return keys

    def _take(self, count: int) -> list[str]:
        wanted = min(count, self.left)
        ranked = (self._ranking.popleft() for _ in range(len(self._ranking)))
        keys = self._propose(chain(self._urgent, ranked, self._shuffled), wanted)
        if len(keys) < wanted:
            self.limit = len(self._proposed)  # the space is used up
        return keys

    def urgent_batch(self) -> list[str]:
        return self._propose(self._urgent, self.left)

    def next_batch(self) -> list[str]:
        """Returns the next keys to try, or none until the strategy has seen the last batch."""
        count, self._due = self._due if self._adaptive else self._batch, 0
        return self._take(count)

    def spare_batch(self) -> list[str]:
        """Returns the runners-up, for a GPU that would otherwise wait for the strategy.

        They come on top of the usual trials. Under --max-trials they take the place of better
        informed ones, so there only one batch goes out per ranking. None is worth compiling.
        """
        if not self.left or self.space.needs_compiling or (self._capped and self._spare_taken):
            return []
        self._spare_taken = True
        if not self._capped:
            self.limit = min(self.limit + self._batch, self.space.size)
        return self._take(self._batch)

    def fit_job(self) -> FitJob | None:
        """Returns a fit job if a new ranking is due. Run it, and pass its result to `learn`."""
        fresh = len(self.speeds) - self._ranked_at
        enough = fresh >= self._batch or len(self.speeds) >= len(self._proposed)
        if not self._adaptive or self._fitting or self._due or not (self.left and enough):
            return None
        self._fitting, self._ranked_at = True, len(self.speeds)
        # A search that cannot know its end explores in every other round.
        share_done = len(self.speeds) / self.limit
        open_ended = self._timed or self._stops_itself
        if open_ended and self._strategy.rng(len(self.speeds)).random() < 0.5:
            share_done = 1
        return partial(self._adaptive.rank, dict(self.speeds), self._batch, share_done)

    def learn(self, ranking: Sequence[str]) -> None:
        self._ranking, self._due = deque(ranking), self._batch
        self._fitting = self._spare_taken = False
