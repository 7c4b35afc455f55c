"""This module runs a sweep in this process, on one device and without Ray. A fault ends it."""

from collections.abc import Iterator

from sweep.core.errors import SweepError
from sweep.messages import Fault
from sweep.schedule.scheduler import Scheduler, Update
from sweep.search.gaussian import one_blas_thread
from sweep.worker.executor import TaskExecutor


def run_inline(scheduler: Scheduler, executor: TaskExecutor, worker: str) -> Iterator[Update]:
    """Runs every task on `worker`, which must have joined the scheduler.

    Surrogates are fitted between tasks, so the seed alone decides what is tried.
    """
    with one_blas_thread():
        while not scheduler.workers[worker].queue.done:
            for search, fit_job in scheduler.fit_jobs():
                search.learn(fit_job())
            for assignment in scheduler.assign():
                reply = executor.perform(assignment.task, worker)
                if isinstance(reply, Fault):
                    raise SweepError(f"{reply.suspect} is {reply.status}: {reply.reason}")
                if update := scheduler.receive(assignment, reply):
                    yield update
            yield from scheduler.left_out()
