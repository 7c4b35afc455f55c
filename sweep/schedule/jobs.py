"""This module defines a job, and the two simple ones: timing a default, and timing a sequence."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from sweep.compiler.code import CompileRequest
from sweep.core.trials import ProblemResult, SequenceTimes
from sweep.core.workload import Entry
from sweep.messages import Fault, SequenceTimed, Task, TaskResult, TimeDefault, TimeSequence
from sweep.schedule.faults import Gpu

# Being killed is no solution's fault, unless it keeps happening: it may eat the host's memory.
_KILLS_BEFORE_BLAME = 4
_LOSSES_BEFORE_GIVING_UP = 8


@dataclass
class Effects:
    """Effects are what the driver has to store and print after a task's reply."""

    trials: pa.RecordBatch | None = None
    outcome: ProblemResult | SequenceTimes | None = None
    notices: list[str] = field(default_factory=list)


class IdleWorker(NamedTuple):
    """An IdleWorker describes a worker that wants a task, to the jobs that may offer it one."""

    gpu: Gpu
    usable: Collection[Gpu]  # all the working GPUs of its device model
    idle_workers: int
    more_coming: bool = False  # other workers are starting
    would_wait: bool = False  # nothing else is left for it


class Job(ABC):
    """A Job is the driver's state for one piece of work. It hands out tasks, and takes replies."""

    id: str

    def __init__(self) -> None:
        self.in_flight = 0
        self.spent_s = 0.0  # of workers' time
        self._losses = 0  # since the last progress

    @abstractmethod
    def offer(self, idle_worker: IdleWorker) -> Task | None: ...

    @abstractmethod
    def _take_reply(self, task: Task, reply: TaskResult, gpu: Gpu) -> Effects: ...

    @abstractmethod
    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects: ...

    @abstractmethod
    def _failure(self, reason: str) -> ProblemResult | SequenceTimes: ...

    def redo(self, task: Task) -> None:  # noqa: B027 (optional hook)
        """Takes back a task that has brought no result, so that its work can be offered again."""

    @property
    def is_searching(self) -> bool:
        """Says whether it pauses only briefly, while a strategy ranks the next batch."""
        return False

    def requests_for(self, task: Task) -> list[CompileRequest]:
        """Returns the compile requests whose code a task may need."""
        return []

    def gpus_wanted(self) -> int:
        return 1

    def receive(self, task: Task, reply: TaskResult | Fault, gpu: Gpu, worker: str) -> Effects:
        if isinstance(reply, TaskResult):
            self._losses = 0
            gpu.succeed()
            effects = self._take_reply(task, reply, gpu)
            effects.notices += reply.notices
            return effects
        self.redo(task)
        if reply.from_outside and self._losses < _KILLS_BEFORE_BLAME:
            self._losses += 1
            return Effects(notices=[f"{worker} was killed from outside; its work is redone"])
        gpu.just_faulted = True
        return self._fault(task, reply, gpu, worker)

    def lose(self, task: Task) -> Effects:
        """Handles a task that vanished with its worker. Its trials are simply still missing."""
        self.redo(task)
        self._losses += 1
        if self._losses < _LOSSES_BEFORE_GIVING_UP:
            return Effects()
        return Effects(outcome=self._failure(f"{self._losses} workers in a row were lost over it"))


class DefaultTimingJob(Job):
    """A DefaultTimingJob times a problem's default, to learn how much the problem matters.

    It is tried once. Whatever goes wrong, the problem's weight is then estimated instead.
    """

    def __init__(self, entry: Entry) -> None:
        super().__init__()
        self.id, self._task = entry.problem.id, TimeDefault(entry)
        self.is_over = False

    def offer(self, idle_worker: IdleWorker) -> Task | None:
        return None if self.in_flight else self._task

    def redo(self, task: Task) -> None:
        self.is_over = True

    def _take_reply(self, task: Task, reply: TaskResult, gpu: Gpu) -> Effects:
        self.is_over = True
        return Effects(reply.trials)

    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects:
        return Effects()

    def _failure(self, reason: str) -> ProblemResult:
        return ProblemResult(reason=reason)


class SequenceJob(Job):
    """A SequenceJob times a layer sequence. It retries a fault once, on another GPU if it can."""

    def __init__(self, task: TimeSequence) -> None:
        super().__init__()
        self.id, self._task = task.sequence.id, task
        self._faulted_on: Gpu | None = None

    def offer(self, idle_worker: IdleWorker) -> Task | None:
        elsewhere = idle_worker.gpu is self._faulted_on and len(idle_worker.usable) > 1
        return None if self.in_flight or elsewhere else self._task

    def _take_reply(self, task: Task, reply: TaskResult, gpu: Gpu) -> Effects:
        assert isinstance(reply, SequenceTimed)
        return Effects(outcome=reply.times)

    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects:
        if self._faulted_on:
            return Effects(outcome=self._failure(f"the pass failed twice: {fault.reason}"))
        self._faulted_on = gpu
        return Effects()

    def _failure(self, reason: str) -> SequenceTimes:
        return SequenceTimes(reason=reason)
