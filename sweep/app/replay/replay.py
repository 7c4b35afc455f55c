"""This module runs `sweep replay`, which turns a recording into a run folder."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from sweep.app.inline import run_inline
from sweep.app.lifecycle import run_in_folder
from sweep.app.replay.player import replay_context
from sweep.app.replay.recording import Recording, read_run
from sweep.app.replay.table import read_table
from sweep.core.errors import InputError, SweepError
from sweep.core.interrupts import Interrupts
from sweep.core.options import RunOptions, Settings
from sweep.core.trials import ProblemResult
from sweep.core.units import count
from sweep.core.workload import Timing, Workload
from sweep.messages import Ready
from sweep.report.console import make_console, say
from sweep.report.progress import Progress
from sweep.schedule.scheduler import Scheduler, Update
from sweep.store.files import Files
from sweep.store.folder import Folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from sweep.worker.executor import TaskExecutor

_TIMING = Timing(cold=0, hot=1, rotating_bytes=0, workspace_bytes=0)


def read_recordings(source: str) -> list[Recording]:
    if "://" not in source and not Path(source).is_dir():
        return [read_table(source)]
    if recordings := read_run(source):
        return recordings
    raise InputError(source, "holds no problem that has a winner; finish that run first")


def _workload(recordings: Sequence[Recording]) -> Workload:
    workload = Workload()
    for recording in recordings:
        for problem in recording.cells:
            if problem not in workload.entries:
                workload.add(problem, _TIMING, recording.calls.get(problem, 1))
    return workload


def play(
    recording: Recording, settings: Settings, folder: Folder | None = None
) -> Iterator[Update]:
    settings = replace(settings, load="burst")
    context = replay_context(recording, settings)
    resume_states = folder.resume_states() if folder else {}
    device = context.runtime.device
    if folder:
        ready = Ready(device, {each.name: each.build() for each in context.providers}, {})
        if folder.manifest.build_changes(ready):
            raise SweepError(f"{folder.files.location} replays other times; choose another -o")
        folder.manifest.add_worker("replay", ready, None)
    scheduler = Scheduler(_workload([recording]), settings, resume_states)
    scheduler.join("replay", device.model, "replay", device.compute_units)
    # With no limit on a task's length, the machine's speed has no say in what happens.
    return run_inline(scheduler, TaskExecutor(context, task_s=math.inf), "replay")


def losses(recording: Recording, outcomes: Mapping[str, object]) -> list[float]:
    """Returns, for each problem with a winner, the share of the best recorded speed it lacks."""
    found = []
    for problem, cells in recording.cells.items():
        if isinstance(result := outcomes.get(problem.id), ProblemResult) and result.winner:
            times_us = {key: median(cell) for key, cell in cells.items() if isinstance(cell, list)}
            found.append(1 - min(times_us.values()) / times_us[result.winner])
    return found


def replay(source: str, options: RunOptions) -> bool:
    """Replays a table or an earlier run, and returns whether every problem has a winner."""
    recordings = read_recordings(source)
    workload, progress = _workload(recordings), Progress(make_console(stderr=True))
    for recording in recordings:
        for note in recording.notes:
            progress.notice(note)
    # A recording has no outputs to validate, and no clock to throttle.
    settings = replace(options.settings(), validate="off", load="burst")
    described = describe_sweep([Files(source).location], workload, settings, "replay")

    def measure(folder: Folder, interrupts: Interrupts) -> None:
        with closing(JournalWriter(folder.contents, folder.guard)) as journal:
            for recording in recordings:
                for model, job_id, effects in play(recording, folder.manifest.settings, folder):
                    journal.append(model, job_id, effects.trials, effects.outcome)
                    if interrupts.received:
                        return

    run = run_in_folder(workload, described, options, progress, measure)
    for recording in recordings:
        if lost := losses(recording, run.outcomes[recording.name]):
            say(
                make_console(),
                f"Loss against the best in the recording, over {count(len(lost), 'problem')}: "
                f"{mean(lost):.2%} on average, {max(lost):.2%} at worst",
            )
    return not run.winners["solution"].null_count
