"""This module tracks one problem on one device model, through its search and its race."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

import pyarrow as pa

from sweep.compiler.code import CompileRequest
from sweep.core.options import Settings
from sweep.core.tables import read_trials, trial_batch
from sweep.core.trials import (
    CONFIRM_STAGE,
    QUICK_STAGE,
    WEIGH_STAGE,
    ProblemResult,
    Trial,
    split_key,
)
from sweep.core.workload import Entry
from sweep.messages import (
    AdvanceRace,
    CandidatesListed,
    Fault,
    ListCandidates,
    ProblemDecided,
    QuickPass,
    RetryFault,
    SetUpRefused,
    StageTimed,
    Task,
    TaskResult,
    TimeBatch,
)
from sweep.race.elimination import FINAL, StageBatch, TimeAllowance, racing_stages, screening
from sweep.schedule.compile_queue import CompileQueue
from sweep.schedule.faults import FaultTracker, Gpu
from sweep.schedule.jobs import Effects, IdleWorker, Job
from sweep.schedule.problem_budget import ProblemBudget
from sweep.search.divided import DividedSearch
from sweep.search.search import speed_of
from sweep.search.space import Space
from sweep.search.stopping import SMALL_COMPILED_SPACE, SMALL_FORK_SPACE, SMALL_SPACE
from sweep.search.transfer import ProviderHistories

# A worker's share of a batch should fill a task, and be worth setting the problem up for.
_SMALLEST_SHARE_S, _LARGEST_SHARE_S = 0.25, 1.25
_WORK_PER_EXTRA_GPU_S = 2.0
_GUESSED_COMPILE_S = 1.5
_MOST_CODES_PER_TASK = 256  # more than go on from screening
_QUICK_LEADERS = 8
_LEAST_FORKS, _FORKS_PER_CORE = 32, 8  # in a round of a search


class Phase(Enum):
    """A Phase is the step that a problem's job is at."""

    LISTING = auto()  # a worker has yet to say which solutions there are
    LISTED = auto()  # the search begins with the next offer, when its budget is up to date
    SEARCHING = auto()  # a strategy picks the solutions to screen
    RACING = auto()  # workers race those that were screened or, without a search, all of them


class ProblemJob(Job):
    """A ProblemJob is the driver's state for one problem: its phase, trials and remaining work.

    A job that needs no limit on its trials begins with RACING. A worker that then finds too many
    solutions, or some to compile, replies with their list, which leads to LISTED.
    """

    def __init__(
        self,
        entry: Entry,
        model: str,
        settings: Settings,
        transfer: ProviderHistories,
        history: Sequence[pa.RecordBatch] = (),
        compile_queue: CompileQueue | None = None,  # without one, workers compile for themselves
        importance: float = 1.0,  # what a gain is worth, against one on a problem of mean weight
    ) -> None:
        super().__init__()
        self._compile_queue, self._importance = compile_queue, importance
        self._search_began_s = 0.0  # `spent_s` when the search began
        self.id, self.entry, self._model = entry.problem.id, entry, model
        self._settings, self._transfer = settings, transfer
        self.history = list(history)
        self._quarantined = frozenset(t.key for t in self._trials() if t.stage == CONFIRM_STAGE)
        self._one_at_a_time = False
        self._faults = FaultTracker()
        self._avoided: set[Gpu] = set()  # they failed this problem where another GPU did not
        self._screening = screening(settings, entry.timing)
        self._pending: StageBatch | None = None
        self._solutions = 0
        self._trial_s = 0.0  # the mean cost of the latest trials
        is_limited = settings.max_trials or settings.budget_s
        may_try_all = settings.search in ("auto", "exhaustive") and not is_limited
        self.phase = Phase.RACING if may_try_all else Phase.LISTING
        self._listing: CandidatesListed | None = None
        self.search: DividedSearch | None = None
        self.budget: ProblemBudget | None = None  # under a budget
        self._allowance: TimeAllowance | None = None
        self.has_quick_answer = self._has_searched = self.is_light = False

    @property
    def _space(self) -> Space:
        return self._listing.space if self._listing else Space(())

    def _trials(self) -> list[Trial]:
        return [trial for batch in self.history for trial in read_trials(batch)]

    def _key_s(self, batch: StageBatch) -> float:
        return max(batch.key_s or self._trial_s, 1e-5)

    @property
    def is_searching(self) -> bool:
        faulted = self._faults.awaiting_retry or self._avoided
        return self.phase in (Phase.LISTED, Phase.SEARCHING) and not faulted

    @property
    def gives_up(self) -> bool:
        """Says whether the budget has become too short to improve on the quick pass's result."""
        too_late = self.phase is Phase.RACING and self.budget and self.budget.final_deadline_s < 0
        return bool(too_late and self.has_quick_answer and not self._has_searched)

    @property
    def _search_name(self) -> str:
        return self.search.name if self.search else "exhaustive"

    @property
    def running_search(self) -> DividedSearch | None:
        return self.search if self.phase is Phase.SEARCHING else None

    @property
    def awaits_code(self) -> bool:
        return bool(self._compile_queue and self._compile_queue.holds(self))

    def note_wait(self, waited_s: float) -> None:
        """Charges the job for the time that a worker sat idle while its kernels were compiled."""
        self.spent_s += waited_s
        if self.budget:
            self.budget.note_wait(waited_s)

    def requests_for(self, task: Task) -> list[CompileRequest]:
        if not self._space.needs_compiling:
            return []
        keys: list[str] = []
        if isinstance(task, TimeBatch):
            keys += task.batch.keys
        elif isinstance(task, RetryFault) and task.suspect:
            keys.append(task.suspect)
        elif isinstance(task, AdvanceRace) and self.search:
            speeds = self.search.speeds
            keys += heapq.nlargest(_MOST_CODES_PER_TASK, speeds, key=speeds.__getitem__)
        return list(filter(None, map(self._space.request_for, keys)))

    def gpus_wanted(self) -> int:
        keys = len(self._pending.keys) if self._pending else 0
        keys += self.running_search.left if self.running_search else 0
        left_s = keys * self._key_s(self._pending or self._screening)
        helpers = min(math.ceil(left_s / _WORK_PER_EXTRA_GPU_S), keys)
        # A retry wants a GPU other than the one that faulted.
        return max(self.in_flight + helpers, 2 if self._faults.awaiting_retry else 1)

    def share_done(self) -> float:
        rows = sum(batch.num_rows for batch in self.history)
        planned = self.search.expected_trials if self.search else self._solutions
        return 0.9 * min(rows / planned, 1) if planned else 0.0

    def offer(self, idle_worker: IdleWorker) -> Task | None:
        gpu, usable = idle_worker.gpu, idle_worker.usable
        for suspect in self._faults.awaiting_retry:
            may_retry = self._faults.may_retry(suspect, gpu, usable, idle_worker.more_coming)
            if self.in_flight or not may_retry:
                return None
            return RetryFault(self.entry, self._quarantined, one_at_a_time=True, suspect=suspect)
        if gpu in self._avoided and not self._avoided.issuperset(usable):
            return None
        if self.phase is Phase.LISTED and self._listing:
            self._begin_search(self._listing)
        if self.running_search:
            self._steer(self.running_search, idle_worker)
        if self.gives_up:
            return None
        if self.budget and self._allowance:
            deadline_s = self.budget.final_deadline_s
            self._allowance = self._allowance._replace(final_deadline_s=deadline_s)
            self._pending = self._pending if deadline_s > 0 else None
        if self._pending:
            return self._share_of(self._pending, idle_worker.idle_workers)
        if self.in_flight or self.phase is Phase.SEARCHING:
            return None
        return self._next_task()

    def _share_of(self, batch: StageBatch, idle_workers: int) -> TimeBatch:
        """Takes one worker's share of the pending batch."""
        key_s = self._key_s(batch)
        even_s = key_s * len(batch.keys) / idle_workers
        size = math.ceil(min(max(even_s, _SMALLEST_SHARE_S), _LARGEST_SHARE_S) / key_s)
        if self._space.needs_compiling:
            size = min(size, _MOST_CODES_PER_TASK)
        self._set_pending(batch, batch.keys[size:])
        budget = self.budget if self.phase is Phase.SEARCHING else None
        limit_s = budget.search_s(self.spent_s) if budget else math.inf
        share = replace(batch, keys=batch.keys[:size])
        return TimeBatch(self.entry, self._quarantined, self._one_at_a_time, limit_s, batch=share)

    def _next_task(self) -> Task:
        if self.phase is Phase.LISTING:
            return ListCandidates(self.entry, self._quarantined, self._one_at_a_time)
        history, searched = tuple(self.history), bool(self.search)
        return AdvanceRace(
            self.entry,
            self._quarantined,
            self._one_at_a_time,
            history,
            searched,
            self._allowance,
            self.is_light,
        )

    def has_failed(self, key: str | None) -> bool:
        return any(trial.key == key and trial.status != "ok" for trial in self._trials())

    def _steer(self, search: DividedSearch, idle_worker: IdleWorker) -> None:
        """Queues the search's next batch, or ends the search when it is done or out of time."""
        out_of_time = self.budget and self.budget.is_spent(self.spent_s)
        if not out_of_time:
            search.review(self.spent_s - self._search_began_s, self._importance)
            # What was just compiled goes first, or a library's thousands would keep it out.
            if keys := self._runnable([] if self._pending else search.next_batch()):
                self._requeue(replace(self._screening, keys=tuple(keys)))
            if not self._pending and idle_worker.would_wait:
                self._set_pending(self._screening, search.spare_batch())
        under_way = self._pending or self.in_flight or self.awaits_code
        if out_of_time or not (search.left or under_way):
            self._end_search(search)

    def _runnable(self, proposed: list[str]) -> list[str]:
        """Returns the proposed keys that need no compiler, and earlier ones whose code is ready."""
        if not (self._compile_queue and self._space.needs_compiling):
            return proposed
        self._compile_queue.hold(self, proposed, self._space.request_for)
        return self._compile_queue.release(self)

    def _compiling_s(self, space: Space) -> float:
        """Guesses how long compiling the whole space would take."""
        compile_queue = self._compile_queue or CompileQueue()
        sources = sum(map(compile_queue.lacks, set(space.requests.values())))
        sources += sum(space.grids[provider].size for provider in space.grid_requests)
        return _GUESSED_COMPILE_S * sources / compile_queue.cores

    def _end_search(self, search: DividedSearch) -> None:
        self.phase, self._pending = Phase.RACING, None
        self._transfer.add(self.entry.problem, search.speeds)
        self._allowance = self.budget.close(self.spent_s) if self.budget else None

    def _strategy_name(self, space: Space, part: Space) -> str:
        """Chooses the strategy for one provider's part of the space."""
        settings = self._settings
        if settings.search != "auto":
            return settings.search
        if settings.stops_early and not (self.budget or settings.max_trials):
            space = part  # the parts have no limit in common
            small = SMALL_COMPILED_SPACE if space.needs_compiling else SMALL_SPACE
            fits = space.size <= (SMALL_FORK_SPACE if space.has_forks else small)
        else:
            fits = not self.budget or self.budget.affords_all(self._compiling_s(space))
            fits &= space.size <= (settings.max_trials or space.size)
        whole = fits and not space.open_ended and (self.budget or not space.grids)
        return "exhaustive" if whole else "model"

    def _begin_search(self, listing: CandidatesListed) -> None:
        settings = self._settings
        names = {p: self._strategy_name(listing.space, own) for p, own in listing.spaces.items()}
        spaces = {provider: self._in_rounds(own) for provider, own in listing.spaces.items()}
        earlier = [trial for trial in self._trials() if trial.stage != WEIGH_STAGE]
        tried = [t for t in earlier if t.stage == self._screening.stage or t.status != "ok"]
        self.search = DividedSearch(
            names, self.entry.problem, spaces, listing.urgent, settings, self._transfer, tried
        )
        self.phase, self._search_began_s = Phase.SEARCHING, self.spent_s
        self._note_speeds(self.search)
        racing = {stage.name for stage in (*racing_stages(settings), FINAL)}
        if any(trial.stage in racing for trial in earlier):
            self._end_search(self.search)  # the race had begun before a resume

    def _in_rounds(self, space: Space) -> Space:
        """Gives a space of Tensile's forks a batch size that keeps the compilers busy."""
        if not (space.has_forks and self._compile_queue):
            return space
        forks = _FORKS_PER_CORE * self._compile_queue.cores
        return replace(space, least_batch=max(forks, _LEAST_FORKS))

    def _observe(self, trials: Sequence[Trial]) -> None:
        if self.search:
            self.search.observe(trials)
            self._note_speeds(self.search)

    def _note_speeds(self, search: DividedSearch) -> None:
        if self.budget:
            self.budget.note_speeds(search.speeds, self._space.default)

    def _set_pending(self, batch: StageBatch, keys: Sequence[str]) -> None:
        left = tuple(key for key in keys if key not in self._quarantined)
        self._pending = replace(batch, keys=left) if left else None

    def _requeue(self, batch: StageBatch) -> None:
        search_is_over = self.search and self.phase is Phase.RACING
        if not (search_is_over and batch.stage == self._screening.stage):
            self._set_pending(batch, batch.keys + (self._pending.keys if self._pending else ()))

    def redo(self, task: Task) -> None:
        # Elsewhere the next AdvanceRace finds what is missing, but a search proposes each key once.
        if isinstance(task, TimeBatch) and self.phase is Phase.SEARCHING:
            self._requeue(task.batch)

    def _take_reply(self, task: Task, reply: TaskResult, gpu: Gpu) -> Effects:
        effects = Effects(reply.trials)
        self._solutions = reply.solutions or self._solutions
        if reply.trials:
            self._has_searched = True
            self.history.append(reply.trials)
            self._trial_s = reply.busy_s / reply.trials.num_rows
            if self.phase is Phase.SEARCHING:
                trials = list(read_trials(reply.trials))
                if self.budget:
                    self.budget.note_cost(trials, reply.busy_s)
                self._observe(trials)
        if isinstance(task, RetryFault) and (incident := self._faults.clear(task.suspect, gpu)):
            self._avoided.add(incident.gpu)
            effects.notices.append(
                f"{self.entry.problem}: a fault on {incident.gpu.name} did not recur on {gpu.name} "
                f"({incident.fault.reason})"
            )
        match reply:
            case StageTimed(pending=StageBatch() as pending):
                self._requeue(pending)
            case CandidatesListed():
                self._take_listing(reply)
            case ProblemDecided():
                effects.outcome = self._completed(reply.result)
            case SetUpRefused() if (
                isinstance(task, TimeBatch | RetryFault) and gpu not in self._avoided
            ):
                self._avoided.add(gpu)  # other GPUs did set the problem up
                self.redo(task)
            case SetUpRefused():
                effects.outcome = self._completed(ProblemResult(reason=reply.reason))
        return effects

    def _take_listing(self, listing: CandidatesListed) -> None:
        self.phase, self._listing = Phase.LISTED, listing
        if self.budget:
            solutions = min(self._space.size, self._space.most_trials or self._space.size)
            self.budget.note_listing(solutions, listing.cost, self.spent_s)
            self.budget.grouping = listing.grouping

    def _completed(self, result: ProblemResult) -> ProblemResult:
        quarantined = tuple(sorted(self._quarantined))
        return replace(result, quarantined=quarantined, search=self._search_name)

    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects:
        self._one_at_a_time = True
        retried = isinstance(task, RetryFault) and task.suspect == fault.suspect
        if not self._faults.record(fault, gpu, retried):
            return Effects()
        if fault.suspect is None:
            return Effects(outcome=self._failure(f"setting it up failed twice: {fault.reason}"))
        if fault.suspect in self._quarantined:
            return Effects()  # two shares were running it, as their baseline
        self._quarantined |= {fault.suspect}
        if self._pending:
            self._set_pending(self._pending, self._pending.keys)
        trial = fault.as_trial(CONFIRM_STAGE)
        self._observe([trial])
        self.history.append(trial_batch(self.entry.problem, self._model, worker, [trial]))
        name = split_key(fault.suspect)[1]
        notice = f"{self.entry.problem}: {name} is out, {fault.status}: {fault.reason}"
        return Effects(self.history[-1], notices=[notice])

    def _failure(self, reason: str) -> ProblemResult:
        return ProblemResult(reason=reason)


class QuickJob(ProblemJob):
    """A QuickJob gives a problem its first result in one task, and handles faults like any job."""

    seconds = 0.0  # for measuring
    guessed_throttling: bool | None = None  # where there is no time to probe
    set_up_s = 0.0  # what its task took besides measuring

    @property
    def _search_name(self) -> str:
        return QUICK_STAGE

    def _next_task(self) -> Task:
        leaders = self._transfer.leaders(self.entry.problem, _QUICK_LEADERS)
        return QuickPass(
            self.entry,
            self._quarantined,
            self._one_at_a_time,
            history=tuple(self.history),
            leaders=tuple(leaders),
            seconds=self.seconds,
            guessed_throttling=self.guessed_throttling,
        )

    def _take_reply(self, task: Task, reply: TaskResult, gpu: Gpu) -> Effects:
        effects = super()._take_reply(task, reply, gpu)
        if effects.outcome:
            self.set_up_s = self.spent_s - reply.busy_s
            screened = (t for t in self._trials() if t.stage == self._screening.stage)
            self._transfer.add(self.entry.problem, {t.key: speed_of(t) for t in screened})
        return effects
