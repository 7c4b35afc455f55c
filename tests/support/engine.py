"""This module runs the scheduler and an executor in the test's own process."""

import time
from contextlib import closing
from typing import NamedTuple

from sweep.app.inline import run_inline
from sweep.app.lifecycle import run_in_folder
from sweep.core.options import RunOptions, Settings
from sweep.core.problem import Problem
from sweep.core.tables import read_trials
from sweep.core.workload import Timing, Workload
from sweep.messages import Ready
from sweep.report.console import make_console
from sweep.report.progress import Progress
from sweep.runtimes.cpu import CpuRuntime
from sweep.schedule.scheduler import Scheduler
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from sweep.worker.context import DeviceContext
from sweep.worker.executor import TaskExecutor
from tests.support.scripted import Scripted

SMALL = Problem.create(12, 10, 24)
LEAN = Timing(rotating_bytes=0, workspace_bytes=0)


class Swept(NamedTuple):
    outcomes: dict  # by problem or sequence id
    trials: list
    notices: list

    @property
    def result(self):
        (only,) = self.outcomes.values()
        return only

    def of(self, name):
        return [trial for trial in self.trials if trial.key.endswith(f":{name}")]


def workload_of(*problems, timing=LEAN):
    workload = Workload()
    for problem in problems or [SMALL]:
        workload.add(problem, timing)
    return workload


def scripted_context(settings=None, provider=Scripted, **script):
    runtime = CpuRuntime()
    return DeviceContext(
        runtime, [provider(runtime, **{"seed": 0} | script)], settings or Settings()
    )


def sweep_inline(context, workload=None, resume_states=None, clock_s=time.monotonic, reused=None):
    swept = Swept({}, [], [])
    scheduler = Scheduler(workload or workload_of(), context.settings, resume_states, clock_s)
    device = context.runtime.device
    scheduler.add_finished(device.model, reused or {})
    scheduler.join("here", device.model, "here", device.compute_units)
    for _, job_id, effects in run_inline(scheduler, TaskExecutor(context), "here"):
        swept.trials.extend(read_trials(effects.trials) if effects.trials else ())
        swept.notices.extend(effects.notices)
        if effects.outcome:
            swept.outcomes[job_id] = effects.outcome
    return swept


def sweep_into(location, workload, settings, ready, updates):
    """Writes a run folder from the scheduler's `updates`, as the driver does."""

    def measure(folder, interrupts):
        folder.manifest.add_worker("here", ready, None)
        with closing(JournalWriter(folder.contents, folder.guard)) as journal:
            for model, job_id, effects in updates:
                journal.append(model, job_id, effects.trials, effects.outcome)

    described = describe_sweep([], workload, settings, "gpu")
    progress = Progress(make_console(stderr=True, quiet=True))
    return run_in_folder(workload, described, RunOptions(output=str(location)), progress, measure)


def sweep_context_into(location, context, workload):
    device = context.runtime.device
    scheduler = Scheduler(workload, context.settings)
    scheduler.join("here", device.model, "here", device.compute_units)
    ready = Ready(device, {each.name: each.build() for each in context.providers}, {})
    updates = run_inline(scheduler, TaskExecutor(context), "here")
    return sweep_into(location, workload, context.settings, ready, updates)
