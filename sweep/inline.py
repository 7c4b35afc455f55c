"""A sweep in this process, on one device and without Ray. A fault is not survived."""

from collections.abc import Iterator

from sweep.errors import SweepError
from sweep.measure.tuner import Tuner
from sweep.schedule.scheduler import Scheduler, Update
from sweep.tasks import Fault


def run_inline(scheduler: Scheduler, tuner: Tuner, model: str) -> Iterator[Update]:
    scheduler.join(model, model, model)
    while not scheduler.done:
        (assignment,) = scheduler.assign()
        result = tuner.perform(assignment.task, model)
        if isinstance(result, Fault):
            raise SweepError(f"{result.suspect} is {result.status}: {result.reason}")
        if update := scheduler.receive(assignment, result):
            yield update
