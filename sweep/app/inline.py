"""A sweep in this process, on one device and without Ray. A fault is not survived."""

from collections.abc import Iterator

from sweep.core.errors import SweepError
from sweep.messages import Fault
from sweep.schedule.scheduler import Scheduler, Update
from sweep.search.gaussian import one_blas_thread
from sweep.worker.executor import TaskExecutor


def run_inline(scheduler: Scheduler, executor: TaskExecutor, worker: str) -> Iterator[Update]:
    """For a worker that has joined. Strategies think between tasks, so a seed decides all."""
    with one_blas_thread():
        while not scheduler.workers[worker].queue.done:
            for search, fit_job in scheduler.fit_job():
                search.learn(fit_job())
            for assignment in scheduler.assign():
                reply = executor.perform(assignment.task, worker)
                if isinstance(reply, Fault):
                    raise SweepError(f"{reply.suspect} is {reply.status}: {reply.reason}")
                if update := scheduler.receive(assignment, reply):
                    yield update
            yield from scheduler.left_out()
