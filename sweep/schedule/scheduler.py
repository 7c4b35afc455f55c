"""This module hands tasks to workers and takes their replies, which may come late or never."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from sweep.compiler.code import CompileRequest
from sweep.core.options import Settings
from sweep.core.trials import Outcome, ResumeState
from sweep.core.workload import Workload
from sweep.messages import MOST_OPEN, Broken, ProblemTask, Reply, Task, TaskResult
from sweep.schedule.compile_queue import CompileQueue
from sweep.schedule.device_queue import DeviceQueue
from sweep.schedule.faults import Gpu
from sweep.schedule.forks import forks_in
from sweep.schedule.jobs import Effects, IdleWorker, Job
from sweep.schedule.problem_job import ProblemJob
from sweep.search.search import FitJob, Search

ANY_OTHER_MODEL = "*"  # a key of `resume_states`
_FAILED_STARTS_LIMIT = 3
_LEAST_TELLING_S = 0.5  # of measuring, before the time left can be estimated
# Work is planned to end a little early, which leaves time to stop Ray and merge. What overruns
# by more than the grace is cut off.
_WRAP_UP_S, _MOST_WRAP_UP_SHARE = 0.5, 0.1
_GRACE_S, _GRACE_SHARE = 0.5, 0.02


class Assignment(NamedTuple):
    """An Assignment is a task given to a worker. Its ticket tells its reply from a stale one."""

    ticket: int
    worker: str
    task: Task


class Update(NamedTuple):
    """An Update tells the driver what to store and print for one job on one device model."""

    model: str
    job_id: str
    effects: Effects


@dataclass(eq=False)
class WorkerState:
    """A WorkerState is what the scheduler knows about one worker."""

    name: str
    queue: DeviceQueue
    gpu: Gpu
    arch: str
    # The jobs whose operands it still holds, with the latest last.
    jobs: deque[Job] = field(default_factory=lambda: deque(maxlen=MOST_OPEN))
    assignment: Assignment | None = None
    assigned_at_s: float = 0.0
    failed_starts: int = 0
    trials: int = 0
    is_warm: bool = False  # it has listed a library's solutions once
    delivered: set[CompileRequest] = field(default_factory=set)  # its process has their code
    delivered_builds: set[str] = field(default_factory=set)  # their ids

    @property
    def open_jobs(self) -> list[Job]:
        """Returns the active jobs that it has set up, in the order in which they were started."""
        return [job for job in self.queue.active.values() if job in self.jobs]


class Scheduler:
    """The Scheduler decides which worker runs which task, with a queue for each device model.

    Its caller reports workers with `join` and `leave`, gets tasks from `assign`, and passes their
    replies to `receive`.
    """

    def __init__(
        self,
        workload: Workload,
        settings: Settings,
        resume_states: Mapping[str, ResumeState] | None = None,  # by device model
        clock_s: Callable[[], float] = time.monotonic,
        compile_queue: CompileQueue | None = None,  # for whoever compiles ahead of the workers
    ) -> None:
        self.compile_queue = compile_queue
        self._stalls: list[tuple[ProblemJob, float]] = []  # and how many workers each keeps idle
        self._stalled_at_s = 0.0
        self._workload, self._settings = workload, settings
        self._resume_states = dict(resume_states or {})
        self._clock_s = clock_s
        self._started_s: float | None = None
        self.queues: dict[str, DeviceQueue] = {}
        self.workers: dict[str, WorkerState] = {}
        self.gpus: dict[Hashable, Gpu] = {}
        self._tickets = count()
        self._recurring_s = 0.0  # of workers' time, without what a process pays only once

    @property
    def done(self) -> bool:
        return bool(self.queues) and all(queue.done for queue in self.queues.values())

    @property
    def left_s(self) -> float:
        """Returns what is left of the budget, which runs from when the first worker is ready."""
        if not self._settings.budget_s or self._started_s is None:
            return math.inf
        return self._started_s + self._settings.budget_s - self._clock_s()

    def costs(self) -> tuple[float, float]:
        """Returns the estimated cost of all the work, and that of the part that is done."""
        queues = self.queues.values()
        return sum(queue.cost for queue in queues), sum(queue.cost_done for queue in queues)

    def estimate_left_s(self) -> float:
        """Estimates the run's remaining time, which is infinite until enough has been measured."""
        queues, (cost, done) = self.queues.values(), self.costs()
        telling = self._recurring_s > _LEAST_TELLING_S or any(q.problems_done for q in queues)
        retiming_s, workers = sum(queue.retiming_s for queue in queues), max(len(self.workers), 1)
        if retiming_s and math.isclose(done, cost, abs_tol=1e-6):
            return retiming_s / workers
        if not (telling and self._recurring_s and 0 < done < cost):
            return math.inf
        return (self._recurring_s * (cost - done) / done + retiming_s) / workers

    def add_finished(self, model: str, outcomes: Mapping[str, Outcome]) -> None:
        """Adds results from another run, before the first worker of that device model joins."""
        if outcomes:
            state = self._resume_states.get(model, ResumeState())
            self._resume_states[model] = state._replace(
                outcomes={**state.outcomes, **outcomes}, reused=frozenset(outcomes)
            )

    def join(
        self, worker: str, model: str, gpu_id: Hashable, compute_units: int = 0, arch: str = ""
    ) -> None:
        """Adds a worker. The first of a device model opens a queue with the whole workload."""
        if self._started_s is None:
            self._started_s = self._clock_s()
        if model not in self.queues:
            fallback = self._resume_states.get(ANY_OTHER_MODEL, ResumeState())
            resumed = self._resume_states.get(model, fallback)
            self.queues[model] = DeviceQueue(
                model, compute_units, self._workload, self._settings, resumed, self.compile_queue
            )
        gpu = self.gpus.setdefault(gpu_id, Gpu(worker))
        self.workers[worker] = WorkerState(worker, self.queues[model], gpu, arch)

    def leave(self, worker: str) -> Update | None:
        state = self.workers.pop(worker, None)
        if state and (assignment := state.assignment) and (job := self._end_task(state)):
            return self._apply(state, job, job.lose(assignment.task))
        return None

    def assign(self, more_coming: bool = False) -> list[Assignment]:
        """Returns tasks for idle workers. A problem is split only for a GPU with no other work."""
        assignments = []
        self._charge_stalls()
        for queue in self.queues.values():
            workers = [s for s in self.workers.values() if s.queue is queue and not s.gpu.set_aside]
            usable = {state.gpu for state in workers}
            idle = [state for state in workers if not state.assignment]
            self._review(queue, len(workers), has_idle_worker=bool(idle))
            held = {job for state in workers for job in state.jobs if job.is_searching}
            # Where to look for a task, in order, and whether the worker would otherwise wait.
            choices: list[tuple[Callable[[WorkerState], Iterable[Job]], bool]] = [
                (lambda state: state.open_jobs, False),
                (partial(_unattended_jobs, held=held), False),
                (_new_job, False),
                (_busy_jobs, False),
                (lambda state: [*state.open_jobs, *_busy_jobs(state)], True),
            ]
            for choose, would_wait in choices:
                for state in list(idle):
                    idle_worker = IdleWorker(state.gpu, usable, len(idle), more_coming, would_wait)
                    if assignment := self._offer(state, choose(state), idle_worker):
                        assignments.append(assignment)
                        idle.remove(state)
        if self.compile_queue:
            self._note_stalls(self.compile_queue)
        return assignments

    def _note_stalls(self, compile_queue: CompileQueue) -> None:
        jobs = (job for queue in self.queues.values() for job in queue.problem_jobs)
        compile_queue.keep_only({job for job in jobs if job.running_search})
        self._stalled_at_s = self._clock_s()
        for queue in self.queues.values():
            if awaited := [job for job in queue.problem_jobs if job.awaits_code]:
                workers = (state for state in self.workers.values() if state.queue is queue)
                idle = sum(not (state.assignment or state.gpu.set_aside) for state in workers)
                self._stalls += [(job, idle / len(awaited)) for job in awaited]

    def _charge_stalls(self) -> None:
        """Charges problems for waiting on a compiler, which uses up a budget as measuring does."""
        for job, workers in self._stalls:
            job.note_wait(waited_s := workers * (self._clock_s() - self._stalled_at_s))
            self._recurring_s += waited_s
        self._stalls = []

    def _review(self, queue: DeviceQueue, gpus: int, has_idle_worker: bool) -> None:
        budget_s = self._settings.budget_s or 0
        if self.left_s < -max(_GRACE_S, _GRACE_SHARE * budget_s):
            queue.expire()
        elif has_idle_worker:
            queue.review(self.left_s - min(_WRAP_UP_S, _MOST_WRAP_UP_SHARE * budget_s), gpus)

    def left_out(self) -> list[Update]:
        """Returns updates for what `assign` has decided not to tune."""
        return [
            Update(queue.model, id, Effects(outcome=outcome))
            for queue in self.queues.values()
            for id, outcome in queue.take_left_out()
        ]

    def fit_jobs(self) -> list[tuple[Search, FitJob]]:
        """Returns the fit jobs that are due. Run each anywhere, and pass its result to `learn`."""
        jobs = (job for queue in self.queues.values() for job in queue.problem_jobs)
        divided = filter(None, (job.running_search for job in jobs))
        searches = (search for each in divided for search in each.parts.values())
        return [(search, work) for search in searches if (work := search.fit_job())]

    def _offer(
        self, state: WorkerState, jobs: Iterable[Job], idle_worker: IdleWorker
    ) -> Assignment | None:
        for job in jobs:
            if task := job.offer(idle_worker):
                job.in_flight += 1
                task = self._with_code(task, job, state)
                state.jobs = deque([*(j for j in state.open_jobs if j is not job), job], MOST_OPEN)
                state.assignment = Assignment(next(self._tickets), state.name, task)
                state.assigned_at_s = self._clock_s()
                return state.assignment
        return None

    def _with_code(self, task: Task, job: Job, state: WorkerState) -> Task:
        """Adds the compiled code that the worker lacks, since nodes share no file system."""
        if self.compile_queue and (store := self.compile_queue.builds):
            builds = store.builds_of(state.arch, forks_in(task), without=state.delivered_builds)
            state.delivered_builds.update(each.id for each in builds)
            task = replace(task, builds=tuple(builds))
        requests = [request for request in job.requests_for(task) if request not in state.delivered]
        if not (self.compile_queue and requests and isinstance(task, ProblemTask)):
            return task
        codes = self.compile_queue.code_for(requests)
        state.delivered.update(codes)
        return replace(task, codes=codes)

    def receive(self, assignment: Assignment, reply: Reply) -> Update | None:
        """Takes a worker's reply. One that comes late, or a second time, changes nothing."""
        state = self.workers.get(assignment.worker)
        if not state or not state.assignment or state.assignment.ticket != assignment.ticket:
            return None
        job = self._end_task(state)
        if not isinstance(reply, TaskResult) or reply.ends_process:
            state.delivered.clear()  # they went with its process
            state.delivered_builds.clear()
        if isinstance(reply, Broken):
            state.failed_starts += 1
            if state.failed_starts >= _FAILED_STARTS_LIMIT:
                state.gpu.set_aside = reply.reason
            if job:
                job.redo(assignment.task)
            return self._apply(state, job, Effects()) if job else None
        state.failed_starts = 0
        if isinstance(reply, TaskResult):
            took_s = self._clock_s() - state.assigned_at_s if state.is_warm else reply.busy_s
            self._recurring_s += max(took_s - reply.loading_s, 0)
            state.is_warm |= bool(reply.solutions)
        if not job:
            return None
        return self._apply(state, job, job.receive(assignment.task, reply, state.gpu, state.name))

    def _end_task(self, state: WorkerState) -> Job | None:
        """Frees the worker, and returns its task's job unless that has ended meanwhile."""
        job, state.assignment = state.jobs[-1], None
        job.in_flight -= 1
        job.spent_s += self._clock_s() - state.assigned_at_s
        return job if state.queue.active.get(job.id) is job else None

    def _apply(self, state: WorkerState, job: Job, effects: Effects) -> Update:
        if effects.trials:
            state.trials += effects.trials.num_rows
        state.queue.settle(job, effects)
        return Update(state.queue.model, job.id, effects)


def _unattended_jobs(state: WorkerState, held: set[Job]) -> list[Job]:
    """Returns the jobs that nobody is running, except searches that a worker has set up."""
    return [job for job in state.queue.active.values() if not job.in_flight and job not in held]


def _new_job(state: WorkerState) -> list[Job]:
    if (searches := sum(job.is_searching for job in state.open_jobs)) >= MOST_OPEN:
        return []
    return [job] if (job := state.queue.start_next(between_searches=bool(searches))) else []


def _busy_jobs(state: WorkerState) -> list[Job]:
    return sorted(state.queue.active.values(), key=lambda job: job.in_flight - job.gpus_wanted())
