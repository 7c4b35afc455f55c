"""This module plans the checks that let one exported row serve several problems.

A deployed file's key omits beta, leading dimensions and the epilogue. Siblings are problems that
differ only in such fields, so a row for one is used for all. Once every result is final, each
sibling therefore validates and times the others' winners.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from sweep.core.dtypes import is_fp8
from sweep.core.problem import Problem
from sweep.core.tables import read_trials, trial_batch
from sweep.core.trials import FAULTS, SIBLING_STAGE, Failure, ProblemResult, Trial, split_key
from sweep.core.workload import Entry
from sweep.messages import CheckSiblings, Fault, SetUpRefused, SiblingsChecked, Task, TaskResult
from sweep.providers import is_for_aiter, kind_of
from sweep.race.withdrawal import without
from sweep.schedule.faults import Gpu
from sweep.schedule.jobs import Effects, IdleWorker, Job
from sweep.schedule.neighbours import keys_to_check, layers_by_tokens
from sweep.schedule.retimings import burst_verification_s, steady_verification_s

# For each library: the winners of the heaviest siblings, and the fastest for all of them together.
_MOST_WINNERS, _MOST_COMPROMISES = 6, 2
_USUAL_KEYS = 4  # for planning a budget


def _coarsest_key(problem: Problem) -> Hashable:
    """Returns what two problems have in common wherever some format gives them one key."""
    types = (dtype.partition("_")[0] if is_fp8(dtype) else dtype for dtype in problem.types[::2])
    transposed = problem.trans_a != "N", problem.trans_b != "N"
    return *transposed, problem.m, problem.n, problem.k, problem.batch, *types


def _is_deployable(key: str | None) -> bool:
    return bool(key and kind_of(split_key(key)[0]).is_deployable)


def check_s(time_us: float, throttles: bool, keys: int = _USUAL_KEYS) -> float:
    """Returns about how long one problem's check takes. A verification times two keys."""
    return keys / 2 * (steady_verification_s if throttles else burst_verification_s)(time_us)


class SiblingJob(Job):
    """A SiblingJob has one problem check some solutions. One that faults twice counts as failed."""

    def __init__(self, task: CheckSiblings, model: str, result: ProblemResult) -> None:
        super().__init__()
        self.id, self.entry = task.entry.problem.id, task.entry
        self._task, self._model, self._result = task, model, result
        self._faulted_on: Gpu | None = None
        self._crashed = [
            Trial(key, SIBLING_STAGE, "crashed", "it took its process down in the race")
            for key in result.quarantined
        ]

    def offer(self, idle_worker: IdleWorker) -> Task | None:
        elsewhere = idle_worker.gpu is self._faulted_on and len(idle_worker.usable) > 1
        if self.in_flight or elsewhere:
            return None
        return replace(self._task, quarantined=frozenset(trial.key for trial in self._crashed))

    def _take_reply(self, task: Task, reply: TaskResult, gpu: Gpu) -> Effects:
        if isinstance(reply, SetUpRefused):
            return Effects(outcome=self._failure(reply.reason))
        assert isinstance(reply, SiblingsChecked)
        trials, result = (*reply.checked, *self._crashed), self._result
        for trial in trials:
            if trial.status in FAULTS and trial.key not in result.quarantined:
                result = without(result, trial.key, Failure(trial.status, trial.reason))
        return Effects(
            reply.trials, replace(result, sibling_trials=trials, sibling_defaults=reply.defaults)
        )

    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects:
        self._task = replace(self._task, one_at_a_time=True)
        if not self._faulted_on:
            self._faulted_on = gpu
            return Effects()
        if not fault.suspect or any(trial.key == fault.suspect for trial in self._crashed):
            return Effects(outcome=self._failure(fault.reason))
        self._faulted_on = None
        self._crashed.append(trial := fault.as_trial(SIBLING_STAGE))
        return Effects(trial_batch(self.entry.problem, self._model, worker, [trial]))

    def _failure(self, reason: str) -> ProblemResult:
        trials = (Trial(key, SIBLING_STAGE, "unsupported", reason) for key in self._task.keys)
        return replace(self._result, sibling_trials=tuple(trials))


class Siblings:
    """Siblings holds one device model's groups of siblings, and the checks that are left to do.

    The problems whose ids are in `reused` check nothing, though others check their winners.
    """

    def __init__(
        self, entries: Sequence[Entry], providers: Iterable[str], reused: Collection[str]
    ) -> None:
        by_tokens = any(k.is_servers or k.has_aiters_tables for k in map(kind_of, providers))
        self._layers = layers_by_tokens(
            each for each in entries if by_tokens or each.problem.experts or is_for_aiter(each)
        )
        groups: dict[Hashable, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.problem.operation.has_override_key:
                groups[_coarsest_key(entry.problem)].append(entry)
        self._unplanned = [group for group in groups.values() if len(group) > 1]
        self.entries = {
            entry.problem.id: entry
            for group in self._unplanned + self._layers
            for entry in group
            if entry.problem.id not in reused
        }
        self._times_us: dict[str, dict[str, float]] = {}  # by problem id, then by solution
        self._tasks: deque[CheckSiblings] = deque()

    def __bool__(self) -> bool:
        return bool(self._unplanned or self._layers or self._tasks)

    def clear(self) -> None:
        self._unplanned.clear()
        self._layers.clear()
        self._tasks.clear()

    def note_race(self, id: str, history: Sequence[pa.RecordBatch]) -> None:
        """Remembers a sibling's latest times, from which the compromises are picked."""
        if id in self.entries:
            latest = {trial.key: trial for batch in history for trial in read_trials(batch)}
            self._times_us[id] = {
                key: trial.time_us
                for key, trial in latest.items()
                if trial.status == "ok" and _is_deployable(key)
            }

    def take(self, results: Mapping[str, ProblemResult], left_s: float) -> CheckSiblings | None:
        """Returns the next check that fits the time left. `results` must be final."""
        planned = [task for group in self._unplanned for task in self._plan(group, results)]
        tasks = self._with_neighbours(planned, results)
        self._tasks += (task for task in tasks if task.entry.problem.id in self.entries)
        self._unplanned.clear()
        self._layers.clear()
        while self._tasks:
            task = self._tasks.popleft()
            time_us = results[task.entry.problem.id].time_us or 1
            if check_s(time_us, task.throttles, len(task.keys)) < left_s:
                return task
        return None

    def _with_neighbours(
        self, planned: list[CheckSiblings], results: Mapping[str, ProblemResult]
    ) -> Iterable[CheckSiblings]:
        """Adds the winners of neighbouring token counts. A problem has at most one task."""
        tasks = {task.entry.problem.id: task for task in planned}
        for entry, keys in (each for own in self._layers for each in keys_to_check(own, results)):
            result = results[id := entry.problem.id]
            checked = [trial.key for trial in result.sibling_trials]
            if id in tasks or not set(checked).issuperset(keys):
                task = tasks.get(id) or CheckSiblings(entry, keys=(), throttles=result.throttles)
                tasks[id] = replace(
                    task, keys=tuple(dict.fromkeys([*(task.keys or checked), *keys]))
                )
        return tasks.values()

    def _plan(
        self, group: list[Entry], results: Mapping[str, ProblemResult]
    ) -> list[CheckSiblings]:
        own = [(entry, results[entry.problem.id]) for entry in group]
        parts = [
            (e, part) for e, result in own for part in result.parts if _is_deployable(part.winner)
        ]
        if all(part.winner == part.default for _, part in parts):
            return []  # no row will be written
        # A failed default's replacement comes first, and then the heaviest problem's winner.
        parts.sort(
            key=lambda each: (not each[1].default_failure, -each[0].calls * (each[1].time_us or 0))
        )
        winners = list(dict.fromkeys(part.winner or "" for _, part in parts))
        keys = []
        for library in dict.fromkeys(split_key(key)[0] for key in winners):
            keys += [key for key in winners if split_key(key)[0] == library][:_MOST_WINNERS]
            keys += self._compromises(group, library)
        keys += [
            t.key
            for _, result in own
            for t in result.sibling_trials
            if t.key not in result.sibling_defaults + result.quarantined
        ]
        wanted = tuple(dict.fromkeys(keys))
        throttles = any(result.throttles for _, result in own)
        return [
            CheckSiblings(entry, keys=wanted, throttles=throttles)
            for entry, result in own
            if not {trial.key for trial in result.sibling_trials}.issuperset(wanted)
        ]

    def _compromises(self, group: list[Entry], library: str) -> list[str]:
        """Returns the library's solutions whose races promise the least time for all calls."""
        raced = [(e.calls, times) for e in group if (times := self._times_us.get(e.problem.id))]
        shared = [
            key
            for key in (raced[0][1] if len(raced) > 1 else ())
            if split_key(key)[0] == library and all(key in times for _, times in raced)
        ]
        return heapq.nsmallest(
            _MOST_COMPROMISES, shared, key=lambda key: sum(n * times[key] for n, times in raced)
        )
