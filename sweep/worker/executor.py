"""This module carries out the driver's tasks on one device."""

import gc
import math
import random
import time
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from sweep.core.errors import OutOfMemory, Unsupported
from sweep.core.tables import read_trials, trial_batch
from sweep.core.trials import QUICK_STAGE, WEIGH_STAGE, ProblemResult, Trial, solution_key
from sweep.core.workload import Entry
from sweep.messages import (
    AdvanceRace,
    CandidatesListed,
    CheckSiblings,
    DefaultTimed,
    Fault,
    ProblemDecided,
    ProblemTask,
    QuickPass,
    Retime,
    RetryFault,
    RetryPassed,
    SequenceTimed,
    SetUpRefused,
    StageTimed,
    Task,
    TaskResult,
    TimeBatch,
    TimeDefault,
    TimeSequence,
)
from sweep.race.elimination import CostEstimate, StageBatch, TrialIndex, next_step, screening
from sweep.search.stopping import SMALL_SPACE
from sweep.worker.candidates import Shortlist
from sweep.worker.conclusion import after_quick_pass, after_race, sum_up
from sweep.worker.context import DeviceContext
from sweep.worker.final import judge, run_final, trial_of
from sweep.worker.quick import run_quick_pass
from sweep.worker.retiming import retime
from sweep.worker.runner import ProblemRunner, SolutionFailed
from sweep.worker.runner_cache import OpenProblem, RunnerCache
from sweep.worker.sequences import SequenceTimer
from sweep.worker.siblings import check_siblings

# A task stops at the first pause after this, which bounds what a crash can lose.
TASK_S = 1.0
_RETRY_LAUNCHES = 32
_ROUGH_TIMING_US, _MOST_ROUGH_LAUNCHES = 2000, 16


class _SuspectFailed(Exception):
    """This error reports a failure that a second GPU should confirm before it is believed."""

    def __init__(self, runner: ProblemRunner, key: str) -> None:
        self.fault = runner.fault_of(key)


class TaskExecutor:
    """A TaskExecutor runs the driver's tasks, one at a time, inside the measuring process."""

    def __init__(self, context: DeviceContext, task_s: float = TASK_S) -> None:
        self._context, self._task_s = context, task_s
        self._runners = RunnerCache(context)

    def perform(self, task: Task, worker: str = "") -> TaskResult | Fault:
        """Runs one task. After a Fault, or any exception, the process must not be used again."""
        gc.disable()  # a collection would fall inside a CPU sample, or keep a GPU waiting
        try:
            reply = self._perform(task, worker)
        except _SuspectFailed as suspected:
            return suspected.fault
        except SolutionFailed as failed:  # in a probe, after it had passed its final
            return failed.fault
        finally:
            gc.enable()
        if self._context.runtime.launch_cost_leaked:
            self._context.runtime.launch_cost_leaked = False
            self._context.notices.append(
                "a launch waited for the device, so some times include the host's launch cost"
            )
        self._context.watchdog.rest()
        notices, self._context.notices = tuple(self._context.notices), []
        loading_s, self._context.loading_s = self._context.loading_s, 0.0
        is_full = any(each.needs_new_process for each in self._context.providers)
        ends_process = is_full and isinstance(reply, ProblemDecided)
        return replace(reply, notices=notices, loading_s=loading_s, ends_process=ends_process)

    def _perform(self, task: Task, worker: str) -> TaskResult:
        for provider in self._context.providers if task.builds else ():
            provider.take_builds(task.builds)
        if isinstance(task, TimeSequence):
            self._runners.close()
            return SequenceTimed(SequenceTimer(self._context, task).run())
        self._context.runtime.codes.add(task.codes)
        try:
            if isinstance(task, TimeDefault):
                trials = self._time_default(task.entry)
                return DefaultTimed(trials=self._arrow(task, worker, trials))
            if isinstance(task, Retime):
                self._runners.close()
                trials, result = retime(self._context, task)
                return ProblemDecided(result, trials=self._arrow(task, worker, trials))
            if isinstance(task, CheckSiblings):
                self._runners.close()
                checked = check_siblings(self._context, task)
                return replace(checked, trials=self._arrow(task, worker, list(checked.checked)))
            work = self._set_up(task)
        except Unsupported as refusal:
            return SetUpRefused(str(refusal))
        except OutOfMemory as error:
            return SetUpRefused(f"does not fit in memory: {error}")

        started_s, candidates = time.monotonic(), work.runner.candidates
        trials, reply = self._measure(task, work)
        _require_sound_default(work.runner)
        if isinstance(reply, ProblemDecided):
            self._runners.close(task.entry)
        return replace(
            reply,
            trials=self._arrow(task, worker, trials),
            solutions=0 if isinstance(task, QuickPass) else candidates.size,
            busy_s=time.monotonic() - started_s,
            denied=frozenset(candidates.denied),
        )

    def _measure(self, task: ProblemTask, work: OpenProblem) -> tuple[list[Trial], TaskResult]:
        runner = work.runner
        if isinstance(task, RetryFault):
            self._retry(task, runner)
            return [], RetryPassed()
        if isinstance(task, TimeBatch):
            until_s = time.monotonic() + min(self._task_s, task.limit_s)
            trials, left = work.stage_timer.run(task.batch, until_s)
            return trials, StageTimed(replace(task.batch, keys=left) if left else None)
        if isinstance(task, QuickPass):
            trial_index = _trial_index(task)
            trials, result = run_quick_pass(work, task, trial_index)
            _require_sound_default(runner)
            result = sum_up(result, runner, trial_index)
            return trials, ProblemDecided(after_quick_pass(result, runner, task.guessed_throttling))
        if isinstance(task, AdvanceRace) and (task.searched or not self._needs_search(runner)):
            return self._advance(task, work)
        return [], self._list_candidates(runner)

    def _arrow(self, task: ProblemTask, worker: str, trials: list[Trial]) -> pa.RecordBatch | None:
        model = self._context.runtime.device.model
        return trial_batch(task.entry.problem, model, worker, trials) if trials else None

    def _needs_search(self, runner: ProblemRunner) -> bool:
        settings = self._context.settings
        may_stop = settings.search == "auto" and settings.stops_early
        return runner.candidates.needs_search or (may_stop and runner.candidates.size > SMALL_SPACE)

    def _list_candidates(self, runner: ProblemRunner) -> CandidatesListed:
        candidates, settings = runner.candidates, self._context.settings
        urgent = candidates.urgent()
        if settings.search == "auto" and settings.stops_early:
            urgent += tuple(candidates.first_choices())
        space, offering = candidates.space(), candidates.offering()
        spaces = {p.name: candidates.space(p) if len(offering) > 1 else space for p in offering}
        return CandidatesListed(space, spaces, urgent, _estimate_cost(runner), candidates.grouping)

    def _set_up(self, task: ProblemTask) -> OpenProblem:
        shortlist = None
        if isinstance(task, QuickPass):
            warm_keys = (solution_key(each.provider, each.name) for each in task.entry.warm_starts)
            shortlist = Shortlist((*warm_keys, *task.leaders))
        work = self._runners.get(task.entry, shortlist)
        if shortlist and work.runner.candidates.old_winners.gone:
            work = self._runners.get(task.entry)  # the full list may have it under another key
        runner, default = work.runner, work.runner.candidates.default
        runner.one_at_a_time = task.one_at_a_time
        if default in task.quarantined or default not in runner.candidates.listed:
            runner.baseline = None
        elif default and not runner.baseline:
            runner.check([default])
            if default in runner.failures:
                raise _SuspectFailed(runner, default)
            runner.baseline = default
        return work

    def _time_default(self, entry: Entry) -> list[Trial]:
        runner = ProblemRunner(
            self._context,
            entry.problem,
            entry.timing,
            default_only=True,
            spaces=entry.spaces,
            rocblas_share=entry.rocblas_share,
        )
        with closing(runner):
            (key,) = runner.candidates.listed
            runner.load([key])
            time_us, launches, _ = _rough_time(runner, key)
        if key in runner.failures:
            return []  # the race will meet the same fault, and look into it
        return [trial_of(runner, key, WEIGH_STAGE, [{key: time_us}], launches)]

    def _retry(self, task: RetryFault, runner: ProblemRunner) -> None:
        keys = runner.candidates.space().shuffled(random.Random(0))
        untainted = (key for key in keys if key not in task.quarantined)
        key = task.suspect or runner.baseline or next(untainted, None)
        if not key:
            return
        until_s = time.monotonic() + self._task_s
        runner.check_thoroughly([key])
        for _ in range(_RETRY_LAUNCHES):
            runner.warm(key, 1)
            if time.monotonic() > until_s:
                break
        if key in runner.failures:
            raise _SuspectFailed(runner, key)

    def _advance(self, task: AdvanceRace, work: OpenProblem) -> tuple[list[Trial], TaskResult]:
        """Races until the problem is decided, or the task's time is up."""
        trials: list[Trial] = []
        runner, settings = work.runner, self._context.settings
        until_s = time.monotonic() + self._task_s
        until_final_s = task.allowance.final_deadline_s if task.allowance else math.inf
        final_deadline_s = time.monotonic() + until_final_s
        trial_index = _trial_index(task)
        keys, grouping = self._entrants(task, runner, trial_index), runner.candidates.grouping
        while True:
            step = next_step(
                keys, grouping, trial_index, settings, runner.timing, task.allowance,
                hurry=time.monotonic() > final_deadline_s,
                workspace_bytes=runner.candidates.workspace_bytes,
            )  # fmt: skip
            # A long stage goes back to the driver at once, for any idle GPU to share.
            long = isinstance(step, StageBatch) and len(step.keys) * step.key_s > self._task_s
            if long or (trials and time.monotonic() > until_s):
                return trials, StageTimed(step if isinstance(step, StageBatch) else None)
            if isinstance(step, StageBatch):
                fresh, _ = work.stage_timer.run(step, until_s)
            elif not step.entrants:
                return trials, ProblemDecided(sum_up(ProblemResult(), runner, trial_index))
            else:
                fresh = run_final(runner, step, work.rng)
            _require_sound_default(runner)
            trials += fresh
            trial_index.record(fresh)
            if not isinstance(step, StageBatch) and all(trial.status == "ok" for trial in fresh):
                result = sum_up(judge(step, grouping, trial_index.of("final")), runner, trial_index)
                result = after_race(result, runner, trial_index, task.is_light)
                return trials, ProblemDecided(result)

    def _entrants(
        self, task: AdvanceRace, runner: ProblemRunner, trial_index: TrialIndex
    ) -> list[str]:
        """Returns every key that races, in the order of screening."""
        settings, candidates = self._context.settings, runner.candidates
        screened = trial_index.of(screening(settings, runner.timing).stage)
        keys = list(screened if task.searched else candidates.listed)
        # Shuffled, since neighbours are alike and clocks drift.
        random.Random(f"{settings.seed} {task.entry.problem.id}").shuffle(keys)
        first = [runner.baseline] if runner.baseline else []
        # A budget may have ended the search before it came to these. --max-trials still holds.
        tried = trial_index.tried.union(first)
        missed = [
            key
            for key in candidates.grouping.essential
            if key not in tried and candidates.offers(key)
        ]
        spare = max(settings.max_trials - len(tried), 0) if settings.max_trials else None
        return list(dict.fromkeys([*first, *missed[:spare], *keys]))


def _trial_index(task: AdvanceRace | QuickPass) -> TrialIndex:
    """Indexes the task's history. Of a quick pass, only the screening and failures count."""
    trials = (trial for batch in task.history for trial in read_trials(batch))
    return TrialIndex(t for t in trials if t.stage != QUICK_STAGE or t.status != "ok")


def _rough_time(runner: ProblemRunner, key: str) -> tuple[float, int, float]:
    """Returns a rough time in microseconds, the launches behind it, and wall seconds for each."""
    launches = 1
    for _ in range(2):
        timed, started_s = launches, time.monotonic()
        (time_us,) = runner.time_us([(key, timed)])
        wall_s = time.monotonic() - started_s
        if (launches := min(int(_ROUGH_TIMING_US / time_us), _MOST_ROUGH_LAUNCHES)) < 2:
            break
    return time_us, timed, wall_s / timed


def _estimate_cost(runner: ProblemRunner) -> CostEstimate | None:
    if not runner.baseline:
        return None
    started_s = time.monotonic()
    runner.check([runner.baseline])
    check_s = time.monotonic() - started_s
    time_us, _, launch_s = _rough_time(runner, runner.baseline)
    return CostEstimate(time_us, launch_s, check_s)


def _require_sound_default(runner: ProblemRunner) -> None:
    """Raises if the default has failed. That is rare, so the device is as much a suspect."""
    if runner.baseline and runner.baseline in runner.failures:
        raise _SuspectFailed(runner, runner.baseline)
