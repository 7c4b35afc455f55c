"""Hands tasks to workers and takes their results, in whatever order those come or fail to."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import pyarrow as pa

from sweep.schedule.blame import Gpu
from sweep.schedule.jobs import Effects, Job
from sweep.schedule.lane import Lane
from sweep.tasks import Broken, Result, Task
from sweep.trials import PassTimes, Verdict
from sweep.workload.workload import Workload

_FAILED_STARTS_LIMIT = 3


class Assignment(NamedTuple):
    ticket: int
    worker: str
    task: Task


class Update(NamedTuple):
    model: str
    job_id: str
    effects: Effects


@dataclass(eq=False)
class Seat:
    """A worker, as the scheduler sees it."""

    name: str
    lane: Lane
    gpu: Gpu
    job: Job | None = None  # the last one, whose operands it still holds
    assignment: Assignment | None = None
    failed_starts: int = 0
    trials: int = 0


class Scheduler:
    def __init__(
        self,
        workload: Workload,
        outcomes: Mapping[str, Mapping[str, Verdict | PassTimes]] | None = None,
        histories: Mapping[str, Mapping[str, Sequence[pa.RecordBatch]]] | None = None,
    ) -> None:
        """`outcomes` and `histories` are what earlier runs stored, by device model and then id."""
        self._workload, self._outcomes, self._histories = workload, outcomes or {}, histories or {}
        self.lanes: dict[str, Lane] = {}
        self.seats: dict[str, Seat] = {}
        self.gpus: dict[Hashable, Gpu] = {}
        self._tickets = count()

    @property
    def done(self) -> bool:
        return bool(self.lanes) and all(lane.done for lane in self.lanes.values())

    def join(self, worker: str, model: str, gpu_id: Hashable) -> None:
        """The first worker of a model brings the whole workload with it."""
        if model not in self.lanes:
            stored = self._outcomes.get(model, {}), self._histories.get(model, {})
            self.lanes[model] = Lane(model, self._workload, *stored)
        self.seats[worker] = Seat(
            worker, self.lanes[model], self.gpus.setdefault(gpu_id, Gpu(worker))
        )

    def leave(self, worker: str) -> Update | None:
        seat = self.seats.pop(worker, None)
        if seat and seat.assignment and (job := self._end_task(seat)):
            return self._apply(seat, job, job.lose())
        return None

    def assign(self) -> list[Assignment]:
        """Tasks for idle workers. Whole problems come first; one is split only for a spare GPU."""
        assignments = []
        for lane in self.lanes.values():
            seats = [
                seat for seat in self.seats.values() if seat.lane is lane and not seat.gpu.set_aside
            ]
            usable = {seat.gpu for seat in seats}
            idle = [seat for seat in seats if not seat.assignment]
            for choose in (self._own_job, self._unattended_jobs, self._new_job, self._busy_jobs):
                for seat in list(idle):
                    if assignment := self._offer(seat, choose(seat), usable, len(idle)):
                        assignments.append(assignment)
                        idle.remove(seat)
        return assignments

    @staticmethod
    def _own_job(seat: Seat) -> list[Job]:
        return [seat.job] if seat.job and seat.lane.active.get(seat.job.id) is seat.job else []

    @staticmethod
    def _unattended_jobs(seat: Seat) -> list[Job]:
        return [job for job in seat.lane.active.values() if not job.in_flight]

    @staticmethod
    def _new_job(seat: Seat) -> list[Job]:
        return [job] if (job := seat.lane.start_next()) else []

    @staticmethod
    def _busy_jobs(seat: Seat) -> list[Job]:
        return sorted(seat.lane.active.values(), key=lambda job: job.in_flight - job.gpus_wanted())

    def _offer(
        self, seat: Seat, jobs: Iterable[Job], usable: set[Gpu], idle: int
    ) -> Assignment | None:
        for job in jobs:
            if task := job.offer(seat.gpu, usable, idle):
                job.in_flight += 1
                seat.job, seat.assignment = job, Assignment(next(self._tickets), seat.name, task)
                return seat.assignment
        return None

    def receive(self, assignment: Assignment, result: Result) -> Update | None:
        """A result that comes late, or again, changes nothing."""
        seat = self.seats.get(assignment.worker)
        if not seat or not seat.assignment or seat.assignment.ticket != assignment.ticket:
            return None
        job = self._end_task(seat)
        if isinstance(result, Broken):
            seat.failed_starts += 1
            if seat.failed_starts >= _FAILED_STARTS_LIMIT:
                seat.gpu.set_aside = result.reason
            return None
        seat.failed_starts = 0
        if not job:
            return None
        return self._apply(seat, job, job.receive(assignment.task, result, seat.gpu, seat.name))

    def _end_task(self, seat: Seat) -> Job | None:
        """The task's job, unless that has ended meanwhile."""
        assert seat.job
        seat.assignment = None
        seat.job.in_flight -= 1
        return next(iter(self._own_job(seat)), None)

    def _apply(self, seat: Seat, job: Job, effects: Effects) -> Update:
        if effects.trials:
            seat.trials += effects.trials.num_rows
        if effects.outcome:
            seat.lane.finish(job, effects.outcome)
        return Update(seat.lane.model, job.id, effects)
