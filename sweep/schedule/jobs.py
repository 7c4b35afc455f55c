"""The progress of one problem, or one sequence, on one device model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from sweep.measure.bracket import Heat
from sweep.schedule.blame import Docket, Gpu
from sweep.store.tables import read_trials, trial_batch
from sweep.tasks import Advance, Fault, Probe, Report, RunHeat, Task, TimePass
from sweep.trials import PassTimes, Trial, Verdict, split_key
from sweep.workload.workload import Entry, LayerSequence

CONFIRM_STAGE = "confirm"
# A share should fill a task, and be worth setting the problem up for.
_SMALLEST_SHARE_S, _LARGEST_SHARE_S = 0.25, 1.25
_WORK_PER_EXTRA_GPU_S = 2.0
# Being killed is no solution's fault, unless it keeps happening: it may eat the host's memory.
_KILLS_BEFORE_BLAME = 4
_LOSSES_BEFORE_GIVING_UP = 8


@dataclass
class Effects:
    """What the driver has to store and say after a result."""

    trials: pa.RecordBatch | None = None
    outcome: Verdict | PassTimes | None = None
    notices: list[str] = field(default_factory=list)


class Job(ABC):
    id: str

    def __init__(self) -> None:
        self.in_flight = 0
        self._losses = 0  # since the last progress

    @abstractmethod
    def offer(self, gpu: Gpu, usable: Collection[Gpu], idle_workers: int) -> Task | None: ...

    @abstractmethod
    def _report(self, task: Task, report: Report, gpu: Gpu) -> Effects: ...

    @abstractmethod
    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects: ...

    @abstractmethod
    def _failure(self, reason: str) -> Verdict | PassTimes: ...

    def gpus_wanted(self) -> int:
        return 1

    def share_done(self) -> float:
        return 0.0

    def receive(self, task: Task, result: Report | Fault, gpu: Gpu, worker: str) -> Effects:
        if isinstance(result, Report):
            self._losses = 0
            gpu.succeed()
            effects = self._report(task, result, gpu)
            effects.notices += result.notices
            return effects
        if result.from_outside and self._losses < _KILLS_BEFORE_BLAME:
            self._losses += 1
            return Effects(notices=[f"{worker} was killed from outside; its work is redone"])
        gpu.just_faulted = True
        return self._fault(task, result, gpu, worker)

    def lose(self) -> Effects:
        """A task vanished with its worker. What it would have measured is simply still missing."""
        self._losses += 1
        if self._losses < _LOSSES_BEFORE_GIVING_UP:
            return Effects()
        return Effects(outcome=self._failure(f"{self._losses} workers in a row were lost over it"))


class ProblemJob(Job):
    def __init__(self, entry: Entry, model: str, history: Sequence[pa.RecordBatch] = ()) -> None:
        super().__init__()
        self.id, self.entry, self._model = entry.problem.id, entry, model
        self._history = list(history)
        self._convicted = frozenset(
            trial.key
            for batch in history
            for trial in read_trials(batch)
            if trial.stage == CONFIRM_STAGE
        )
        self._careful = False
        self._docket = Docket()
        self._avoided: set[Gpu] = set()
        self._pending: Heat | None = None
        self._solutions = 0
        self._trial_s = 0.0  # the mean cost of the latest trials

    def _key_s(self, heat: Heat) -> float:
        launches = heat.rounds * heat.launches + 1
        return max(heat.expected_us * launches / 1e6 if heat.expected_us else self._trial_s, 1e-5)

    def gpus_wanted(self) -> int:
        pending_s = len(self._pending.keys) * self._key_s(self._pending) if self._pending else 0
        helpers = min(
            math.ceil(pending_s / _WORK_PER_EXTRA_GPU_S),
            len(self._pending.keys) if self._pending else 0,
        )
        # A retry wants a GPU other than the one that faulted.
        return max(self.in_flight + helpers, 2 if self._docket.awaiting_retry else 1)

    def share_done(self) -> float:
        rows = sum(batch.num_rows for batch in self._history)
        return 0.9 * min(rows / self._solutions, 1) if self._solutions else 0.0

    def offer(self, gpu: Gpu, usable: Collection[Gpu], idle_workers: int) -> Task | None:
        for suspect in self._docket.awaiting_retry:
            if self.in_flight or not self._docket.may_retry(suspect, gpu, usable):
                return None
            return Probe(self.entry, self._convicted, True, suspect)
        if gpu in self._avoided and not self._avoided.issuperset(usable):
            return None
        if heat := self._pending:
            key_s = self._key_s(heat)
            even_s = key_s * len(heat.keys) / idle_workers
            size = math.ceil(min(max(even_s, _SMALLEST_SHARE_S), _LARGEST_SHARE_S) / key_s)
            self._set_pending(heat, heat.keys[size:])
            return RunHeat(
                self.entry,
                self._convicted,
                self._careful,
                heat=replace(heat, keys=heat.keys[:size]),
            )
        if self.in_flight:
            return None
        return Advance(self.entry, self._convicted, self._careful, tuple(self._history))

    def _set_pending(self, heat: Heat, keys: Sequence[str]) -> None:
        left = tuple(key for key in keys if key not in self._convicted)
        self._pending = replace(heat, keys=left) if left else None

    def _report(self, task: Task, report: Report, gpu: Gpu) -> Effects:
        effects = Effects(report.trials)
        self._solutions = report.solutions or self._solutions
        if report.trials:
            self._history.append(report.trials)
            self._trial_s = report.busy_s / report.trials.num_rows
        if report.pending:
            self._set_pending(
                report.pending, report.pending.keys + (self._pending.keys if self._pending else ())
            )
        if isinstance(task, Probe) and (incident := self._docket.acquit(task.suspect, gpu)):
            self._avoided.add(incident.gpu)
            effects.notices.append(
                f"{self.entry.problem}: a fault on {incident.gpu.name} did not recur on {gpu.name} "
                f"({incident.fault.reason})"
            )
        if isinstance(report.outcome, Verdict):
            if isinstance(task, Advance):
                effects.outcome = replace(report.outcome, convicted=tuple(sorted(self._convicted)))
            else:
                self._avoided.add(gpu)  # it could not even set the problem up, which others did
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
        self._history.append(trial_batch(self.entry.problem, self._model, worker, [trial]))
        name = split_key(fault.suspect)[1]
        notice = f"{self.entry.problem}: {name} is out, {fault.status}: {fault.reason}"
        return Effects(self._history[-1], notices=[notice])

    def _failure(self, reason: str) -> Verdict:
        return Verdict(reason=reason)


class SequenceJob(Job):
    def __init__(self, sequence: LayerSequence, verdicts: Mapping[str, Verdict]) -> None:
        super().__init__()
        self.id, self._task = sequence.id, TimePass(sequence, verdicts)
        self._faulted_on: Gpu | None = None

    def offer(self, gpu: Gpu, usable: Collection[Gpu], idle_workers: int) -> Task | None:
        return (
            None if self.in_flight or (gpu is self._faulted_on and len(usable) > 1) else self._task
        )

    def _report(self, task: Task, report: Report, gpu: Gpu) -> Effects:
        return Effects(outcome=report.outcome)

    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects:
        if self._faulted_on:
            return Effects(outcome=self._failure(f"the pass failed twice: {fault.reason}"))
        self._faulted_on = gpu
        return Effects()

    def _failure(self, reason: str) -> PassTimes:
        return PassTimes(reason=reason)
