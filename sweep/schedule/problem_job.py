"""The progress of one problem on one device model: its search, if it has one, and its race."""

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from sweep.compiler.builds import Order
from sweep.measure.bracket import FINAL, Heat, Room, racing_stages, screening
from sweep.schedule.backlog import Backlog
from sweep.schedule.blame import Docket, Gpu
from sweep.schedule.jobs import Effects, Job, Vacancy
from sweep.schedule.purse import Purse
from sweep.search.experience import Experience
from sweep.search.search import Search, speed_of
from sweep.search.space import Space
from sweep.search.stopping import SMALL_COMPILED_SPACE, SMALL_SPACE
from sweep.settings import Settings
from sweep.store.tables import read_trials, trial_batch
from sweep.tasks import Advance, Fault, Probe, QuickPass, Report, RunHeat, Survey, Task
from sweep.trials import CONFIRM_STAGE, QUICK_STAGE, WEIGH_STAGE, Trial, Verdict, split_key
from sweep.workload.workload import Entry

# A share should fill a task, and be worth setting the problem up for.
_SMALLEST_SHARE_S, _LARGEST_SHARE_S = 0.25, 1.25
_WORK_PER_EXTRA_GPU_S = 2.0
_GUESSED_COMPILE_S = 1.5
_MOST_BUILDS_PER_TASK = 256  # more than go on from screening
_QUICK_LEADERS = 8


class ProblemJob(Job):
    """Where every solution is to be tried whatever it takes, the worker races them unprompted."""

    def __init__(
        self,
        entry: Entry,
        model: str,
        settings: Settings,
        experience: Experience,
        history: Sequence[pa.RecordBatch] = (),
        backlog: Backlog | None = None,  # without one, workers compile for themselves
        importance: float = 1.0,  # what a gain is worth, against one on a problem of mean weight
    ) -> None:
        super().__init__()
        self._backlog, self._importance = backlog, importance
        self._search_began_s = 0.0  # how much had been spent by then
        self.id, self.entry, self._model = entry.problem.id, entry, model
        self._settings, self._experience = settings, experience
        self.history = list(history)
        self._convicted = frozenset(t.key for t in self._trials() if t.stage == CONFIRM_STAGE)
        self._careful = False
        self._docket = Docket()
        self._avoided: set[Gpu] = set()
        self._screening = screening(settings, entry.timing)
        self._pending: Heat | None = None
        self._solutions = 0
        self._trial_s = 0.0  # the mean cost of the latest trials
        unprompted = settings.search in ("auto", "exhaustive")
        self._needs_survey = bool(not unprompted or settings.max_trials or settings.budget_s)
        self._space: Space | None = None
        self.search: Search | None = None
        self.purse: Purse | None = None  # under a budget
        self.search_is_over = False
        self._room: Room | None = None
        self.has_quick_answer = self._has_searched = False

    def _trials(self) -> list[Trial]:
        return [trial for batch in self.history for trial in read_trials(batch)]

    def _key_s(self, heat: Heat) -> float:
        return max(heat.key_s or self._trial_s, 1e-5)

    @property
    def is_searching(self) -> bool:
        faulted = self._docket.awaiting_retry or self._avoided
        return bool(self._space and not self.search_is_over and not faulted)

    @property
    def gives_up(self) -> bool:
        """Whether the budget has no room to improve on the quick pass's answer after all."""
        too_late = self.search_is_over and self.purse and self.purse.last_call_s < 0
        return bool(too_late and self.has_quick_answer and not self._has_searched)

    @property
    def _search_name(self) -> str:
        return self.search.name if self.search else "exhaustive"

    @property
    def _orders(self) -> Mapping[str, Order]:
        return self._space.orders if self._space else {}

    @property
    def awaits_builds(self) -> bool:
        return bool(self._backlog and self._backlog.holds(self))

    def note_wait(self, waited_s: float) -> None:
        """A worker had nothing to do while this job's kernels were compiled."""
        self.spent_s += waited_s
        if self.purse:
            self.purse.note_wait(waited_s)

    def orders_for(self, task: Task) -> list[Order]:
        orders, keys = self._orders, list[str]()
        if isinstance(task, RunHeat):
            keys += task.heat.keys
        elif isinstance(task, Probe) and task.suspect:
            keys.append(task.suspect)
        elif isinstance(task, Advance) and self.search and orders:
            speeds = self.search.speeds
            keys += heapq.nlargest(_MOST_BUILDS_PER_TASK, speeds, key=speeds.__getitem__)
        return [orders[key] for key in keys if key in orders]

    def gpus_wanted(self) -> int:
        keys = len(self._pending.keys) if self._pending else 0
        keys += self.search.left if self.search and not self.search_is_over else 0
        left_s = keys * self._key_s(self._pending or self._screening)
        helpers = min(math.ceil(left_s / _WORK_PER_EXTRA_GPU_S), keys)
        # A retry wants a GPU other than the one that faulted.
        return max(self.in_flight + helpers, 2 if self._docket.awaiting_retry else 1)

    def share_done(self) -> float:
        rows = sum(batch.num_rows for batch in self.history)
        planned = self.search.expected_trials if self.search else self._solutions
        return 0.9 * min(rows / planned, 1) if planned else 0.0

    def offer(self, vacancy: Vacancy) -> Task | None:
        for suspect in self._docket.awaiting_retry:
            witness = vacancy.gpu, vacancy.usable, vacancy.more_coming
            if self.in_flight or not self._docket.may_retry(suspect, *witness):
                return None
            return Probe(self.entry, self._convicted, True, suspect)
        if vacancy.gpu in self._avoided and not self._avoided.issuperset(vacancy.usable):
            return None
        if self._space and not self.search:
            self._begin_search(self._space)  # only now, when its allowance is up to date
        if self.search and not self.search_is_over:
            self._steer(self.search, vacancy)
        if self.gives_up:
            return None
        if self.purse and self._room:
            self._room = self._room._replace(last_call_s=self.purse.last_call_s)
            self._pending = self._pending if self.purse.last_call_s > 0 else None
        common = self.entry, self._convicted, self._careful
        if heat := self._pending:
            key_s = self._key_s(heat)
            even_s = key_s * len(heat.keys) / vacancy.idle_workers
            size = math.ceil(min(max(even_s, _SMALLEST_SHARE_S), _LARGEST_SHARE_S) / key_s)
            size = min(size, _MOST_BUILDS_PER_TASK) if self._orders else size
            self._set_pending(heat, heat.keys[size:])
            purse = None if self.search_is_over else self.purse
            limit_s = purse.search_s(self.spent_s) if purse else math.inf
            return RunHeat(*common, limit_s, heat=replace(heat, keys=heat.keys[:size]))
        if self.in_flight or (self.search and not self.search_is_over):
            return None
        return self._next_task()

    def _next_task(self) -> Task:
        if self._needs_survey:
            return Survey(self.entry, self._convicted, self._careful)
        history, searched = tuple(self.history), bool(self.search)
        return Advance(self.entry, self._convicted, self._careful, history, searched, self._room)

    def has_failed(self, key: str | None) -> bool:
        return any(trial.key == key and trial.status != "ok" for trial in self._trials())

    def _steer(self, search: Search, vacancy: Vacancy) -> None:
        out_of_time = self.purse and self.purse.is_spent(self.spent_s)
        if not out_of_time:
            search.review(self.spent_s - self._search_began_s, self._importance)
            # What has just been built goes first, or a library's thousands would keep it out.
            if keys := self._runnable([] if self._pending else search.next_batch()):
                self._requeue(replace(self._screening, keys=tuple(keys)))
            if not self._pending and vacancy.would_wait:
                self._set_pending(self._screening, search.spare_batch())
        under_way = self._pending or self.in_flight or self.awaits_builds
        if out_of_time or not (search.left or under_way):
            self._end_search(search)

    def _runnable(self, proposed: list[str]) -> list[str]:
        """Those that need not wait for a compiler, and those whose wait is over."""
        if not (self._backlog and self._orders):
            return proposed
        self._backlog.hold(self, proposed, self._orders)
        return self._backlog.release(self)

    def _compiling_s(self, space: Space) -> float:
        """A guess, for the whole space."""
        backlog = self._backlog or Backlog()
        texts = sum(map(backlog.lacks, set(space.orders.values())))
        return _GUESSED_COMPILE_S * texts / backlog.cores

    def _end_search(self, search: Search) -> None:
        self.search_is_over, self._pending = True, None
        self._experience.add(self.entry.problem, search.speeds)
        self._room = self.purse.close(self.spent_s) if self.purse else None

    def _begin_search(self, space: Space) -> None:
        settings, name = self._settings, self._settings.search
        if name == "auto":
            fits = not self.purse or self.purse.affords_all(self._compiling_s(space))
            whole = fits and space.size <= (settings.max_trials or space.size)
            whole &= not space.open_ended
            if settings.stops_early and not (self.purse or settings.max_trials):
                whole &= space.size <= (SMALL_COMPILED_SPACE if space.orders else SMALL_SPACE)
            name = "exhaustive" if whole and (self.purse or not space.grids) else "model"
        self.search = Search(name, self.entry.problem, space, settings, self._experience)
        self._search_began_s = self.spent_s
        earlier = [trial for trial in self._trials() if trial.stage != WEIGH_STAGE]
        self._observe([t for t in earlier if t.stage == self._screening.stage or t.status != "ok"])
        racing = {stage.name for stage in (*racing_stages(settings), FINAL)}
        if any(trial.stage in racing for trial in earlier):
            self._end_search(self.search)  # the race had begun before a resume

    def _observe(self, trials: Sequence[Trial]) -> None:
        if self.search:
            self.search.observe(trials)
            if self.purse:
                self.purse.note_speeds(self.search.speeds, self.search.space.default)

    def _set_pending(self, heat: Heat, keys: Sequence[str]) -> None:
        left = tuple(key for key in keys if key not in self._convicted)
        self._pending = replace(heat, keys=left) if left else None

    def _requeue(self, heat: Heat) -> None:
        if not (self.search_is_over and heat.stage == self._screening.stage):
            self._set_pending(heat, heat.keys + (self._pending.keys if self._pending else ()))

    def redo(self, task: Task) -> None:
        # Elsewhere the next Advance finds what is missing, but a search proposes each key once.
        if isinstance(task, RunHeat) and self.search and not self.search_is_over:
            self._requeue(task.heat)

    def _report(self, task: Task, report: Report, gpu: Gpu) -> Effects:
        effects = Effects(report.trials)
        self._solutions = report.solutions or self._solutions
        if report.trials:
            self._has_searched = True
            self.history.append(report.trials)
            self._trial_s = report.busy_s / report.trials.num_rows
            if self.search and not self.search_is_over:
                trials = list(read_trials(report.trials))
                if self.purse:
                    self.purse.note_cost(trials, report.busy_s)
                self._observe(trials)
        if report.pending:
            self._requeue(report.pending)
        if report.space:
            self._needs_survey, self._space = False, report.space
            if self.purse:
                solutions = min(report.space.size, report.space.most_trials or report.space.size)
                self.purse.note_survey(solutions, report.pace, self.spent_s)
                self.purse.draw = report.draw
        if isinstance(task, Probe) and (incident := self._docket.acquit(task.suspect, gpu)):
            self._avoided.add(incident.gpu)
            effects.notices.append(
                f"{self.entry.problem}: a fault on {incident.gpu.name} did not recur on {gpu.name} "
                f"({incident.fault.reason})"
            )
        if isinstance(report.outcome, Verdict):
            if isinstance(task, Advance | QuickPass | Survey) or gpu in self._avoided:
                effects.outcome = replace(
                    report.outcome,
                    convicted=tuple(sorted(self._convicted)),
                    search=self._search_name,
                )
            else:
                self._avoided.add(gpu)  # it could not even set the problem up, which others did
                self.redo(task)
        return effects

    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects:
        self._careful = True
        retried = isinstance(task, Probe) and task.suspect == fault.suspect
        if not self._docket.accuse(fault, gpu, retried):
            return Effects()
        if fault.suspect is None:
            return Effects(outcome=self._failure(f"setting it up failed twice: {fault.reason}"))
        if fault.suspect in self._convicted:
            return Effects()  # two shares were running it, as their yardstick
        self._convicted |= {fault.suspect}
        if self._pending:
            self._set_pending(self._pending, self._pending.keys)
        trial = Trial(fault.suspect, CONFIRM_STAGE, fault.status, fault.reason)
        self._observe([trial])
        self.history.append(trial_batch(self.entry.problem, self._model, worker, [trial]))
        name = split_key(fault.suspect)[1]
        notice = f"{self.entry.problem}: {name} is out, {fault.status}: {fault.reason}"
        return Effects(self.history[-1], notices=[notice])

    def _failure(self, reason: str) -> Verdict:
        return Verdict(reason=reason)


class QuickJob(ProblemJob):
    """A quick job gives a problem its first answer in one task, and handles faults as any other."""

    seconds = 0.0  # for measuring
    guessed_throttling: bool | None = None  # where there is no time to probe
    set_up_s = 0.0  # what its task took besides measuring

    @property
    def _search_name(self) -> str:
        return QUICK_STAGE

    def _next_task(self) -> Task:
        leaders = self._experience.leaders(self.entry.problem, _QUICK_LEADERS)
        common = self.entry, self._convicted, self._careful, tuple(self.history)
        return QuickPass(*common, tuple(leaders), self.seconds, self.guessed_throttling)

    def _report(self, task: Task, report: Report, gpu: Gpu) -> Effects:
        effects = super()._report(task, report, gpu)
        if effects.outcome:
            self.set_up_s = self.spent_s - report.busy_s
            screened = (t for t in self._trials() if t.stage == self._screening.stage)
            self._experience.add(self.entry.problem, {t.key: speed_of(t) for t in screened})
        return effects
