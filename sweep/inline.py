"""A sweep in this process, on one device and without Ray. A fault is not survived."""

from collections.abc import Iterator

from sweep.errors import SweepError
from sweep.measure.tuner import Tuner
from sweep.schedule.scheduler import Scheduler, Update
from sweep.search.gaussian import one_blas_thread
from sweep.tasks import Fault


def run_inline(scheduler: Scheduler, tuner: Tuner, worker: str) -> Iterator[Update]:
    """For a worker that has joined. Strategies think between tasks, so a seed decides all."""
    with one_blas_thread():
        while not scheduler.seats[worker].lane.done:
            for search, homework in scheduler.homework():
                search.learn(homework())
            for assignment in scheduler.assign():
                result = tuner.perform(assignment.task, worker)
                if isinstance(result, Fault):
                    raise SweepError(f"{result.suspect} is {result.status}: {result.reason}")
                if update := scheduler.receive(assignment, result):
                    yield update
            yield from scheduler.left_out()
