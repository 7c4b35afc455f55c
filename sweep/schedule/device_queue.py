"""This module takes all the problems of one device model through the phases of a run.

Where that is of use, a problem first has its default timed or gets a quick pass. It is then
searched and raced. Last it is timed again: in a final under sustained load if it throttles the
device, in verification, and with the winners of its siblings.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low
from typing import Literal, TypeVar

from sweep.core.options import Settings
from sweep.core.tables import read_trials
from sweep.core.trials import (
    WEIGH_STAGE,
    Outcome,
    ProblemResult,
    ResumeState,
    SequenceTimes,
    Trial,
    split_key,
)
from sweep.core.weights import work_flops
from sweep.core.workload import Entry, LayerSequence, Workload
from sweep.messages import TimeSequence
from sweep.providers import kind_of
from sweep.race.durations import USUAL_QUICK_S
from sweep.race.elimination import screening
from sweep.runtimes.base import REPLAY_OF
from sweep.schedule.budget import BudgetPlanner
from sweep.schedule.compile_queue import CompileQueue
from sweep.schedule.jobs import DefaultTimingJob, Effects, Job, SequenceJob
from sweep.schedule.problem_job import ProblemJob, QuickJob
from sweep.schedule.retimings import PROBE_S, RetimingJob, Retimings
from sweep.schedule.siblings import SiblingJob, Siblings, check_s
from sweep.schedule.weighing import Weights
from sweep.search.search import speed_of
from sweep.search.transfer import ProviderHistories

# The size of problem whose launches take as long as the fixed costs of tuning one.
_BREAK_EVEN_FLOPS = {"cpu": 1e8, "gpu": 6e10}
_MOST_DEFAULTS_SHARE = 0.15  # of a budget; defaults that are not timed by then are estimated
_MOST_SEQUENCE_SHARE = 0.5  # of a budget; timing sequences is worth nothing without winners
# A quick pass plans to measure for this share of the time left, and leaves the rest for set-up.
_QUICK_SHARE = 0.6
_LEAST_QUICK_SET_UPS, _SET_UPS_REMEMBERED = 2, 15  # checking and timing the default is the second
_MOST_PROBE_SHARE = 0.15  # of the time left
_MOST_OPTIONAL_SHARE = 0.5  # of what searches could have is held back for quick winners' blocks
_STEADY_COST = 5  # of a problem that needs blocks, against one that does not
_STEADY_FINALS_AT_ONCE = 8  # so that a long run that is stopped has most of its winners
_OUT_OF_TIME, _TAIL = "the budget ran out", "it is outside --top"
_SEQUENCE_OUT_OF_TIME = SequenceTimes(left_out=True, reason=_OUT_OF_TIME)

_ProblemJob = TypeVar("_ProblemJob", bound=ProblemJob)


class DeviceQueue:
    """A DeviceQueue holds all the work for one device model, and decides which job starts next.

    Times from different device models are never compared.
    """

    def __init__(
        self,
        model: str,
        compute_units: int,
        workload: Workload,
        settings: Settings,
        resumed: ResumeState,
        compile_queue: CompileQueue | None,
    ) -> None:
        self.model, self._settings, self._compile_queue = model, settings, compile_queue
        self._spaces = {problem.id: entry.spaces for problem, entry in workload.entries.items()}
        self._entries = list(workload.entries.values())
        self._histories = {id: list(each) for id, each in resumed.histories.items()}
        self._results = {
            id: each for id, each in resumed.outcomes.items() if isinstance(each, ProblemResult)
        }
        # Most important first. They are mostly the longest too, which evens out the finish.
        entries = sorted(self._entries, key=lambda entry: -entry.calls * work_flops(entry.problem))
        self._unstarted = deque(filter(self._awaits_search, entries))
        self._sequences = [each for each in workload.sequences if each.id not in resumed.outcomes]
        self.active: dict[str, Job] = {}
        self.problems = len(self._entries)
        self._break_even_flops = _BREAK_EVEN_FLOPS["cpu" if model == "cpu" else "gpu"]
        self.cost = sum(map(self._cost, self._unstarted))
        self._cost_finished = 0.0
        self._transfer = ProviderHistories(compute_units)
        self._default_trials: dict[str, Trial] = {}
        self._restore_histories()
        on_gpu = compute_units > 1 and not model.startswith(REPLAY_OF)
        self._weights = Weights(self._entries, settings, on_gpu)
        self._retimings = Retimings()
        self._draining = False  # finals under sustained load go before new searches
        for entry in entries:
            if (result := self._results.get(entry.problem.id)) and result.pending:
                self._retimings.add(entry, result)
        # Nothing is exported from unvalidated results, nor from those of `sweep verify`.
        rechecks = any(result.pending == "recheck" for result in self._results.values())
        exportable = () if rechecks or settings.validate == "off" else entries
        self._siblings = Siblings(exportable, settings.providers, resumed.reused)
        self._is_quick_due = bool(settings.budget_s and settings.verifies)
        self._awaiting_default: deque[Entry] = deque()
        # On a GPU timing defaults takes moments, and tells the auto search which problems matter.
        # Defaults that have to be compiled would keep every search waiting, so those are estimated.
        guides_search = on_gpu and settings.search == "auto" and settings.stops_early
        guides_search &= not any(kind_of(name).records_launches for name in settings.providers)
        if settings.top or (not self._is_quick_due and (settings.budget_s or guides_search)):
            known = self._default_trials.keys() | self._results.keys()
            self._awaiting_default.extend(e for e in self._unstarted if e.problem.id not in known)
        self._awaiting_quick: deque[Entry] = deque()
        self._quick_set_ups_s: deque[float] = deque(maxlen=_SET_UPS_REMEMBERED)
        self._phase: Literal["defaults", "quick", "searching"] = "defaults"
        self._planner: BudgetPlanner | None = None
        self._left_s = self._clock_s = math.inf  # of the budget: all of it, and that for searches
        self._gpus, self._siblings_s = 1, 0.0  # the latter is held back from the searches
        self._left_out: list[tuple[str, Outcome]] = []
        self._activate_sequences()

    def _awaits_search(self, entry: Entry) -> bool:
        result = self._results.get(entry.problem.id)
        return not result or (result.is_quick and result.pending != "recheck")

    def _restore_histories(self) -> None:
        for entry in self._entries:
            if batches := self._histories.get(id := entry.problem.id):
                trials = [trial for batch in batches for trial in read_trials(batch)]
                self._default_trials.update((id, t) for t in trials if t.stage == WEIGH_STAGE)
                if id in self._results:
                    stage = screening(self._settings, entry.timing).stage
                    speeds = {t.key: speed_of(t) for t in trials if t.stage == stage}
                    self._transfer.add(entry.problem, speeds)
                if not self._awaits_search(entry):
                    del self._histories[id]

    def _cost(self, entry: Entry) -> float:
        """Returns the work of tuning a problem, in units of a problem's fixed costs."""
        return 1 + work_flops(entry.problem) / self._break_even_flops

    @property
    def problem_jobs(self) -> list[ProblemJob]:
        return [job for job in self.active.values() if isinstance(job, ProblemJob)]

    @property
    def cost_done(self) -> float:
        under_way = sum(self._cost(job.entry) * job.share_done() for job in self.problem_jobs)
        return self._cost_finished + under_way

    @property
    def problems_done(self) -> int:
        """Returns how many problems have a result, which a later step may yet change."""
        return len(self._results)

    @property
    def problems_to_retime(self) -> int:
        retiming = sum(isinstance(job, RetimingJob) for job in self.active.values())
        return len(self._retimings) + retiming

    @property
    def retiming_s(self) -> float:
        """Returns the workers' time for the steps that the results so far await."""
        return self._retimings.cost_s(optional=False)

    @property
    def done(self) -> bool:
        waiting = self._unstarted or self._retimings or self._siblings
        return not (waiting or self.active or self._left_out)

    def gpus_wanted(self) -> int:
        waiting = max(len(self._unstarted), len(self._retimings), bool(self._siblings))
        return waiting + sum(job.gpus_wanted() for job in self.active.values())

    def start_next(self, between_searches: bool = False) -> Job | None:
        """Starts a job for an idle worker, if there is one to start.

        A worker that is `between_searches` must be back in a moment, so it gets no retiming.
        """
        if self._phase == "defaults":
            if not self._awaiting_default:
                return None
            return self._activate(DefaultTimingJob(self._awaiting_default.popleft()))
        if self._phase == "quick":
            return self._start_quick_pass() if self._awaiting_quick else None
        finals = self._retimings.steady_finals
        self._draining = finals >= (1 if self._draining else _STEADY_FINALS_AT_ONCE)
        if self._draining and between_searches:
            return None
        if self._draining and (job := self._start_retiming(finals_only=True)):
            return job
        if (job := self._start_search()) or between_searches:
            return job
        return self._start_retiming() or self._start_sibling_check()

    def _problem_job(self, kind: type[_ProblemJob], entry: Entry) -> _ProblemJob:
        return kind(
            entry,
            self.model,
            self._settings,
            self._transfer,
            history=self._histories.pop(entry.problem.id, ()),
            compile_queue=self._compile_queue,
            importance=self._weights.importance(entry),
        )

    def _start_quick_pass(self) -> Job:
        free_s = self._left_s * self._gpus - self._retimings.cost_s(optional=False)
        # Every problem is to get an answer, so what the least of those costs is held back.
        least_s = _LEAST_QUICK_SET_UPS * median_low(self._quick_set_ups_s or [0])
        free_s = max(free_s - least_s * len(self._awaiting_quick), 0)
        even_s = _QUICK_SHARE * free_s / len(self._awaiting_quick)
        job = self._problem_job(QuickJob, self._awaiting_quick.popleft())
        weighted_s = _QUICK_SHARE * free_s * self._weights.share(job.entry)
        job.seconds = min(even_s, max(USUAL_QUICK_S, weighted_s))
        if free_s * _MOST_PROBE_SHARE < PROBE_S:
            job.guessed_throttling = self._weights.expects_blocks(job.entry)
        return self._activate(job)

    def _start_search(self) -> Job | None:
        while self._unstarted:
            entry = self._unstarted[0]
            if self._planner and self._planner.least_s(entry) > self._clock_s:
                self._leave_out(self._unstarted.popleft(), _OUT_OF_TIME)
                continue
            if self._planner and self._planner.least_s(entry) > self._planner.unclaimed_s:
                if self.problem_jobs:
                    return None  # the problems under way may yet leave time over
                self._leave_out(self._unstarted.popleft(), _OUT_OF_TIME)
                continue
            job = self._problem_job(ProblemJob, self._unstarted.popleft())
            job.budget = self._planner.open_budget(entry) if self._planner else None
            job.has_quick_answer = job.id in self._results
            job.is_light = self._weights.is_light(job.entry)
            return self._activate(job)
        return None

    def _start_retiming(self, finals_only: bool = False) -> Job | None:
        searching = {*self.active, *(entry.problem.id for entry in self._unstarted)}
        if found := self._retimings.take(searching, self._left_s, self._gpus, finals_only):
            entry, result = found
            return self._activate(RetimingJob(entry, self.model, result))
        if not (searching or finals_only):
            self._retimings.clear()  # none of them fits the budget
            self._activate_sequences()
        return None

    def _start_sibling_check(self) -> Job | None:
        may_change = any(isinstance(job, ProblemJob | RetimingJob) for job in self.active.values())
        if may_change or self._unstarted or self._retimings:
            return None
        if not (task := self._siblings.take(self._results, self._left_s)):
            return None
        return self._activate(SiblingJob(task, self.model, self._results[task.entry.problem.id]))

    def _activate(self, job: Job) -> Job:
        self.active[job.id] = job
        return job

    def settle(self, job: Job, effects: Effects) -> None:
        """Updates the queue after a task's reply, and retires the job if that has ended it."""
        if isinstance(job, DefaultTimingJob) and job.is_over:
            del self.active[job.id]
            if effects.trials:
                self._histories.setdefault(job.id, []).append(effects.trials)
                self._default_trials[job.id] = next(read_trials(effects.trials))
        elif outcome := effects.outcome:
            del self.active[job.id]
            if isinstance(job, ProblemJob | RetimingJob) and isinstance(outcome, ProblemResult):
                self._take_result(job, outcome)
            elif isinstance(job, SiblingJob) and isinstance(outcome, ProblemResult):
                self._conclude(job.id, outcome)

    def _take_result(self, job: ProblemJob | RetimingJob, result: ProblemResult) -> None:
        if isinstance(job, QuickJob):
            self._histories[job.id] = job.history
            self._quick_set_ups_s.append(job.set_up_s)
        elif isinstance(job, ProblemJob) and result.winner:
            self._cost_finished += self._cost(job.entry)
        elif isinstance(job, ProblemJob):
            self.cost -= self._cost(job.entry)  # it says nothing of how long others take
        if isinstance(job, ProblemJob):
            self._siblings.note_race(job.id, job.history)
        self._retimings.discard(job.id)
        if result.pending:
            self._retimings.add(job.entry, result)
        self._conclude(job.id, result)

    def _conclude(self, id: str, result: ProblemResult) -> None:
        self._results[id] = result
        self._activate_sequences()

    def _activate_sequences(self) -> None:
        """Starts the job of each sequence whose layers' winners can no longer change."""
        if not self._sequences:
            return
        unfinished = {*self.active, *(entry.problem.id for entry in self._unstarted)}
        waiting: list[LayerSequence] = []
        for sequence in self._sequences:
            ids = {layer.problem.id for layer in sequence.layers if layer.problem}
            settled = (id for id in self._results.keys() & ids if id not in self._retimings)
            if ids - (set(settled) - unfinished):
                waiting.append(sequence)
            elif self._left_s < 0 or any(self._results[id].left_out for id in ids):
                self._left_out.append((sequence.id, _SEQUENCE_OUT_OF_TIME))
            else:
                results = {id: self._results[id] for id in ids}
                spaces = {id: self._spaces[id] for id in ids}
                self._activate(SequenceJob(TimeSequence(sequence, results, spaces)))
        self._sequences = waiting

    def _leave_out(self, entry: Entry, why: str) -> None:
        """Ends a problem without a search. It keeps its quick pass's result, if it has one."""
        self.cost -= self._cost(entry)
        if entry.problem.id in self._results:
            self._activate_sequences()
            return
        result = ProblemResult(left_out=True, reason=f"not tuned, because {why}")
        if trial := self._default_trials.get(entry.problem.id):
            result = replace(
                result,
                default=trial.key,
                default_index=trial.solution_index,
                default_time_us=trial.time_us,
            )
        self._left_out.append((entry.problem.id, result))
        self._conclude(entry.problem.id, result)

    def take_left_out(self) -> Iterator[tuple[str, Outcome]]:
        """Returns the ids and outcomes of what has been left out since the last call."""
        outcomes, self._left_out = self._left_out, []
        return iter(outcomes)

    def review(self, left_s: float, gpus: int) -> None:
        """Begins the next phase when it is due, and shares out the `left_s` of the budget."""
        budget_s, self._gpus = self._settings.budget_s or 0, max(gpus, 1)
        self._left_s = max(left_s, 0)
        if left_s < (1 - _MOST_DEFAULTS_SHARE) * budget_s:
            self._awaiting_default.clear()
        if left_s <= 0:
            self._awaiting_quick.clear()
        busy = any(isinstance(job, DefaultTimingJob | QuickJob) for job in self.active.values())
        if self._phase == "defaults" and not (self._awaiting_default or busy):
            self._begin_quick_pass()
        if self._phase == "quick" and not (self._awaiting_quick or busy):
            self._begin_searches()
        for job in self.problem_jobs:
            if job.gives_up and not job.in_flight:
                del self.active[job.id]
                self._leave_out(job.entry, _OUT_OF_TIME)
        if self._planner:
            passes_s = sum(map(self._planner.pass_s, self._sequences))
            self._left_s = max(left_s - min(passes_s, _MOST_SEQUENCE_SHARE * budget_s), 0)
            free_s = self._left_s - self._retimings.cost_s(optional=False) / self._gpus
            optional_s = (self._retimings.cost_s(optional=True) + self._siblings_s) / self._gpus
            self._clock_s = free_s - min(optional_s, _MOST_OPTIONAL_SHARE * max(free_s, 0))
            self._planner.allocate(
                self.problem_jobs, len(self._unstarted), self._clock_s, self._gpus
            )

    def _update_weights(self) -> None:
        measured_us = self._weights.measured_us
        measured_us |= {id: trial.time_us for id, trial in self._default_trials.items()}
        measured_us |= {
            id: us for id, r in self._results.items() if (us := r.default_time_us or r.time_us)
        }
        self._weights.update()

    def _begin_quick_pass(self) -> None:
        self._phase = "quick"
        self._update_weights()
        weight = self._weights.of
        wanted = (self._settings.top or math.inf) * sum(map(weight, self._entries))
        layers = {layer.problem for sequence in self._sequences for layer in sequence.layers}
        kept, tail = list[Entry](), list[Entry]()
        for entry in sorted(self._entries, key=lambda entry: -weight(entry)):
            if self._awaits_search(entry):
                (kept if wanted > 0 or entry.problem in layers else tail).append(entry)
            wanted -= weight(entry)
        self._unstarted = deque(kept)
        for entry in tail:
            self._leave_out(entry, _TAIL)
        if self._is_quick_due:
            self._awaiting_quick.extend(e for e in kept if e.problem.id not in self._results)

    def _begin_searches(self) -> None:
        self._phase, weights = "searching", self._weights
        if not self._settings.budget_s:
            return
        self._update_weights()

        def worth(entry: Entry) -> float:
            return weights.of(entry) / (_STEADY_COST if weights.expects_blocks(entry) else 1)

        if any(kind_of(split_key(r.winner or "")[0]).is_deployable for r in self._results.values()):
            self._siblings_s = sum(
                check_s(weights.times_us[id], weights.expects_blocks(entry))
                for id, entry in self._siblings.entries.items()
            )
        self._unstarted = deque(sorted(self._unstarted, key=worth, reverse=True))
        self._planner = BudgetPlanner(
            self._settings, self._unstarted, weights.times_us, weights.after_final_s
        )

    def expire(self) -> None:
        """Leaves out all unfinished work, because the budget is spent. Its trials are kept."""
        searches = [job for job in self.problem_jobs if not isinstance(job, QuickJob)]
        entries = [*(job.entry for job in searches), *self._unstarted]
        for job in searches:
            if job.id in self._results and job.has_failed(self._results[job.id].winner):
                del self._results[job.id]  # the quick pass's winner has failed in the search
        sequences = (job for job in self.active.values() if isinstance(job, SequenceJob))
        self._left_out += [(job.id, _SEQUENCE_OUT_OF_TIME) for job in sequences]
        self._left_s = -math.inf
        for queue in self.active, self._unstarted, self._awaiting_default, self._awaiting_quick:
            queue.clear()
        self._retimings.clear()
        self._siblings.clear()
        for entry in entries:
            self._leave_out(entry, _OUT_OF_TIME)
        self._activate_sequences()
