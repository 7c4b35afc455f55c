"""This module runs a sweep whose forks Ray's tasks build. Only the times are made up."""

import os
import time
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from sweep.app.actors import connection
from sweep.app.inputs import load_workload
from sweep.app.lifecycle import run_in_folder
from sweep.app.tensile import open_builds, review_spaces, with_identities
from sweep.core.options import RunOptions
from sweep.messages import Fault, Ready, Setup
from sweep.report.console import make_console
from sweep.report.progress import Progress
from sweep.runtimes.base import Device
from sweep.schedule.compile_queue import CompileQueue
from sweep.schedule.scheduler import Scheduler
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from sweep.tensile.discovery import open_checkout
from sweep.worker.context import DeviceContext
from sweep.worker.executor import TaskExecutor
from tests.rocm.libraries import Host

FOLDER = Path(os.environ["SWEEP_TENSILE_PYTHON"]).parent
MI300X = Device("hip", "MI300X", "gfx942", 304, 2**37)
# No kernel runs, so there is no output to check.
_ACCEPTS_ALL = SimpleNamespace(repair=lambda: None, fault=lambda launch: None)


def host():
    runtime = Host()
    runtime.device = MI300X
    return runtime


def _updates(scheduler, executor, pool):
    while not scheduler.done:
        for search, fit_job in scheduler.fit_jobs():
            search.learn(fit_job())
        pool.collect()
        assignments = scheduler.assign()
        pool.dispatch()
        for assignment in assignments:
            reply = executor.perform(assignment.task, "here")
            assert not isinstance(reply, Fault), reply
            yield from filter(None, [scheduler.receive(assignment, reply)])
        time.sleep(0 if assignments else 0.05)


def sweep_with_tensile(paths, providers_for, **given):
    """Returns the run, its workload, and what became of its forks."""
    options = RunOptions.parse({"load": "burst", "rotating_mib": 0} | given)
    workload, checkout = (
        load_workload(list(map(str, paths)), options),
        open_checkout(options.tensile),
    )
    review_spaces(workload, checkout)
    workload.override_timing(options)
    workload.forget_hardware()
    settings = with_identities(options.settings(search=workload.file_settings.search), checkout)
    providers = providers_for(runtime := host(), checkout)
    for provider in providers:
        provider.joins_unasked = True
    executor, outcome = TaskExecutor(DeviceContext(runtime, providers, settings)), []

    def measure(folder, interrupts):
        ready = Ready(MI300X, {each.name: each.build() for each in providers}, {})
        folder.manifest.add_worker("here", ready, None)
        queue = CompileQueue(open_builds(folder.files, checkout, workload))
        scheduler = Scheduler(workload, settings, compile_queue=queue)
        scheduler.join("here", MI300X.model, "here", MI300X.compute_units, MI300X.arch)
        journal = JournalWriter(folder.contents, folder.guard)
        with (
            connection.embedded_ray(1, []),
            patch("sweep.worker.runner.Validator", lambda *_: _ACCEPTS_ALL),
        ):
            from sweep.app.actors import compile_pool  # Ray reads its variables when imported

            setup = replace(Setup("hip", settings), checkout=checkout)
            pool = compile_pool.CompilePool(queue, {}, print, True, setup)
            for model, job_id, effects in _updates(scheduler, executor, pool):
                journal.append(model, job_id, effects.trials, effects.outcome)
            pool.close()
        journal.close()
        outcome.append(queue.builds.describe())

    described = describe_sweep([], workload, settings, "gpu") | {"checkout": asdict(checkout)}
    run = run_in_folder(workload, described, options, Progress(make_console(stderr=True)), measure)
    return run, workload, outcome[0]
