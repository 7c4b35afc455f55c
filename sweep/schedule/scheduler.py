"""Hands tasks to workers and takes their results, in whatever order those come or fail to."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from sweep.compiler.builds import Order
from sweep.measure.benches import MOST_OPEN
from sweep.schedule.backlog import Backlog
from sweep.schedule.blame import Gpu
from sweep.schedule.jobs import Effects, Job, Vacancy
from sweep.schedule.lane import Lane, Past
from sweep.schedule.problem_job import ProblemJob
from sweep.search.search import Homework, Search
from sweep.settings import Settings
from sweep.tasks import Broken, ProblemTask, Report, Result, Task
from sweep.workload.workload import Workload

ANY_OTHER_MODEL = "*"  # a key of `pasts`
_FAILED_STARTS_LIMIT = 3
_LEAST_TELLING_S = 0.5
# Work is planned to end a little early, which leaves time to stop Ray and merge. What overruns
# by more than the grace is cut off.
_WRAP_UP_S, _MOST_WRAP_UP_SHARE = 0.5, 0.1
_GRACE_S, _GRACE_SHARE = 0.5, 0.02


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
    # The latest, last: those whose operands it still holds.
    jobs: deque[Job] = field(default_factory=lambda: deque(maxlen=MOST_OPEN))
    assignment: Assignment | None = None
    assigned_at_s: float = 0.0
    failed_starts: int = 0
    trials: int = 0
    is_warm: bool = False  # it has listed a library's solutions once
    delivered: set[Order] = field(default_factory=set)  # builds that its process has been sent

    @property
    def open_jobs(self) -> list[Job]:
        """In the order in which they were started."""
        return [job for job in self.lane.active.values() if job in self.jobs]


class Scheduler:
    def __init__(
        self,
        workload: Workload,
        settings: Settings,
        pasts: Mapping[str, Past] | None = None,  # by device model
        clock_s: Callable[[], float] = time.monotonic,
        backlog: Backlog | None = None,  # for whoever compiles ahead of the workers
    ) -> None:
        self.backlog = backlog
        self._stalls: list[tuple[ProblemJob, float]] = []  # and how many workers each keeps idle
        self._stalled_at_s = 0.0
        self._workload, self._settings, self._pasts = workload, settings, pasts or {}
        self._clock_s = clock_s
        self._started_s: float | None = None
        self.lanes: dict[str, Lane] = {}
        self.seats: dict[str, Seat] = {}
        self.gpus: dict[Hashable, Gpu] = {}
        self._tickets = count()
        self._recurring_s = 0.0  # of workers' time, without what a process pays only once

    @property
    def done(self) -> bool:
        return bool(self.lanes) and all(lane.done for lane in self.lanes.values())

    @property
    def left_s(self) -> float:
        """Of the budget, which runs from when the first worker is ready."""
        if not self._settings.budget_s or self._started_s is None:
            return math.inf
        return self._started_s + self._settings.budget_s - self._clock_s()

    def costs(self) -> tuple[float, float]:
        """Of all the work, and of what is done."""
        lanes = self.lanes.values()
        return sum(lane.cost for lane in lanes), sum(lane.cost_done for lane in lanes)

    def estimate_left_s(self) -> float:
        """Infinite until enough has been measured to tell."""
        lanes, (cost, done) = self.lanes.values(), self.costs()
        telling = self._recurring_s > _LEAST_TELLING_S or any(lane.problems_done for lane in lanes)
        retiming_s, workers = sum(lane.retiming_s for lane in lanes), max(len(self.seats), 1)
        if retiming_s and math.isclose(done, cost, abs_tol=1e-6):
            return retiming_s / workers
        if not (telling and self._recurring_s and 0 < done < cost):
            return math.inf
        return (self._recurring_s * (cost - done) / done + retiming_s) / workers

    def join(self, worker: str, model: str, gpu_id: Hashable, compute_units: int = 0) -> None:
        """The first worker of a model brings the whole workload with it."""
        if self._started_s is None:
            self._started_s = self._clock_s()
        if model not in self.lanes:
            past = self._pasts.get(model) or self._pasts.get(ANY_OTHER_MODEL, Past())
            self.lanes[model] = Lane(
                model, compute_units, self._workload, self._settings, past, self.backlog
            )
        gpu = self.gpus.setdefault(gpu_id, Gpu(worker))
        self.seats[worker] = Seat(worker, self.lanes[model], gpu)

    def leave(self, worker: str) -> Update | None:
        seat = self.seats.pop(worker, None)
        if seat and (assignment := seat.assignment) and (job := self._end_task(seat)):
            return self._apply(seat, job, job.lose(assignment.task))
        return None

    def assign(self, more_coming: bool = False) -> list[Assignment]:
        """Tasks for idle workers. Whole problems come first; one is split only for a spare GPU."""
        assignments = []
        self._charge_stalls()
        for lane in self.lanes.values():
            seats = [s for s in self.seats.values() if s.lane is lane and not s.gpu.set_aside]
            usable = {seat.gpu for seat in seats}
            self._review(lane, len(seats), hungry=any(not seat.assignment for seat in seats))
            idle = [seat for seat in seats if not seat.assignment]
            held = {job for seat in seats for job in seat.jobs if job.is_searching}
            choices: list[tuple[Callable[[Seat], Iterable[Job]], bool]] = [
                (lambda seat: seat.open_jobs, False),
                (partial(_unattended_jobs, held=held), False),
                (_new_job, False),
                (_busy_jobs, False),
                (lambda seat: [*seat.open_jobs, *_busy_jobs(seat)], True),
            ]
            for choose, would_wait in choices:
                for seat in list(idle):
                    vacancy = Vacancy(seat.gpu, usable, len(idle), more_coming, would_wait)
                    if assignment := self._offer(seat, choose(seat), vacancy):
                        assignments.append(assignment)
                        idle.remove(seat)
        if self.backlog:
            self._note_stalls(self.backlog)
        return assignments

    def _note_stalls(self, backlog: Backlog) -> None:
        jobs = (job for lane in self.lanes.values() for job in lane.problem_jobs)
        backlog.keep_only({job for job in jobs if not job.search_is_over})
        self._stalled_at_s = self._clock_s()
        for lane in self.lanes.values():
            if awaited := [job for job in lane.problem_jobs if job.awaits_builds]:
                seats = (seat for seat in self.seats.values() if seat.lane is lane)
                idle = sum(not (seat.assignment or seat.gpu.set_aside) for seat in seats)
                self._stalls += [(job, idle / len(awaited)) for job in awaited]

    def _charge_stalls(self) -> None:
        """Waiting for a compiler uses up a problem's budget as measuring does."""
        for job, workers in self._stalls:
            job.note_wait(waited_s := workers * (self._clock_s() - self._stalled_at_s))
            self._recurring_s += waited_s
        self._stalls = []

    def _review(self, lane: Lane, gpus: int, hungry: bool) -> None:
        budget_s = self._settings.budget_s or 0
        if self.left_s < -max(_GRACE_S, _GRACE_SHARE * budget_s):
            lane.expire()
        elif hungry:
            lane.review(self.left_s - min(_WRAP_UP_S, _MOST_WRAP_UP_SHARE * budget_s), gpus)

    def left_out(self) -> list[Update]:
        """What `assign` has decided not to tune."""
        return [
            Update(lane.model, id, Effects(outcome=outcome))
            for lane in self.lanes.values()
            for id, outcome in lane.take_left_out()
        ]

    def homework(self) -> list[tuple[Search, Homework]]:
        """Slow work for strategies. Do it anywhere, and give each search its result to `learn`."""
        jobs = (job for lane in self.lanes.values() for job in lane.problem_jobs)
        searches = (job.search for job in jobs if job.search and not job.search_is_over)
        return [(search, work) for search in searches if (work := search.homework())]

    def _offer(self, seat: Seat, jobs: Iterable[Job], vacancy: Vacancy) -> Assignment | None:
        for job in jobs:
            if task := job.offer(vacancy):
                job.in_flight += 1
                task = self._with_builds(task, job, seat)
                seat.jobs = deque([*(j for j in seat.open_jobs if j is not job), job], MOST_OPEN)
                seat.assignment = Assignment(next(self._tickets), seat.name, task)
                seat.assigned_at_s = self._clock_s()
                return seat.assignment
        return None

    def _with_builds(self, task: Task, job: Job, seat: Seat) -> Task:
        """Code travels with the tasks, since nodes share no file system."""
        orders = [order for order in job.orders_for(task) if order not in seat.delivered]
        if not (self.backlog and orders and isinstance(task, ProblemTask)):
            return task
        builds = self.backlog.builds(orders)
        seat.delivered.update(builds)
        return replace(task, builds=tuple(builds.values()))

    def receive(self, assignment: Assignment, result: Result) -> Update | None:
        """A result that comes late, or again, changes nothing."""
        seat = self.seats.get(assignment.worker)
        if not seat or not seat.assignment or seat.assignment.ticket != assignment.ticket:
            return None
        job = self._end_task(seat)
        if not isinstance(result, Report):
            seat.delivered.clear()  # they went with its process
        if isinstance(result, Broken):
            seat.failed_starts += 1
            if seat.failed_starts >= _FAILED_STARTS_LIMIT:
                seat.gpu.set_aside = result.reason
            if job:
                job.redo(assignment.task)
            return self._apply(seat, job, Effects()) if job else None
        seat.failed_starts = 0
        if isinstance(result, Report):
            took_s = self._clock_s() - seat.assigned_at_s if seat.is_warm else result.busy_s
            self._recurring_s += max(took_s - result.loading_s, 0)
            seat.is_warm |= bool(result.solutions)
        if not job:
            return None
        return self._apply(seat, job, job.receive(assignment.task, result, seat.gpu, seat.name))

    def _end_task(self, seat: Seat) -> Job | None:
        """The task's job, unless that has ended meanwhile."""
        job, seat.assignment = seat.jobs[-1], None
        job.in_flight -= 1
        job.spent_s += self._clock_s() - seat.assigned_at_s
        return job if seat.lane.active.get(job.id) is job else None

    def _apply(self, seat: Seat, job: Job, effects: Effects) -> Update:
        if effects.trials:
            seat.trials += effects.trials.num_rows
        seat.lane.settle(job, effects)
        return Update(seat.lane.model, job.id, effects)


def _unattended_jobs(seat: Seat, held: set[Job]) -> list[Job]:
    """A search that another worker has set up is left to it."""
    return [job for job in seat.lane.active.values() if not job.in_flight and job not in held]


def _new_job(seat: Seat) -> list[Job]:
    if (searches := sum(job.is_searching for job in seat.open_jobs)) >= MOST_OPEN:
        return []
    return [job] if (job := seat.lane.start_next(between_searches=bool(searches))) else []


def _busy_jobs(seat: Seat) -> list[Job]:
    return sorted(seat.lane.active.values(), key=lambda job: job.in_flight - job.gpus_wanted())
