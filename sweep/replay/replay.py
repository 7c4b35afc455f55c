"""`sweep replay`: from a recording to a run folder."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from sweep.display.console import make_console, say
from sweep.display.progress import Progress
from sweep.display.summary import print_summary
from sweep.errors import InputError, SweepError
from sweep.inline import run_inline
from sweep.measure.tuner import Tuner
from sweep.replay.player import replay_station
from sweep.replay.recording import Recording, read_run
from sweep.replay.table import read_table
from sweep.request import output_location
from sweep.schedule.scheduler import Scheduler, Update
from sweep.settings import Settings
from sweep.store.files import Files
from sweep.store.folder import Folder, open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep, fingerprint
from sweep.store.merge import merge
from sweep.tasks import Ready
from sweep.trials import Verdict
from sweep.units import count
from sweep.workload.workload import Timing, Workload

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
    station, pasts = replay_station(recording, settings), folder.pasts() if folder else {}
    device = station.runtime.device
    if folder:
        ready = Ready(device, {each.name: each.build() for each in station.providers}, {})
        if folder.manifest.build_changes(ready):
            raise SweepError(f"{folder.files.location} replays other times; choose another -o")
        folder.manifest.add_worker("replay", ready, None)
    scheduler = Scheduler(_workload([recording]), settings, pasts)
    scheduler.join("replay", device.model, "replay", device.compute_units)
    # With no limit on a task's length, the machine's speed has no say in what happens.
    return run_inline(scheduler, Tuner(station, task_s=math.inf), "replay")


def losses(recording: Recording, outcomes: Mapping[str, object]) -> list[float]:
    """For each problem with a winner, the share of the best recorded speed that it lacks."""
    found = []
    for problem, cells in recording.cells.items():
        if isinstance(verdict := outcomes.get(problem.id), Verdict) and verdict.winner:
            times_us = {key: median(cell) for key, cell in cells.items() if isinstance(cell, list)}
            found.append(1 - min(times_us.values()) / times_us[verdict.winner])
    return found


def replay(source: str, output: str, settings: Settings) -> bool:
    """Returns whether every problem has a winner. A recording has no outputs, and no clock."""
    recordings, settings = read_recordings(source), replace(settings, validate="off", load="burst")
    workload, progress = _workload(recordings), Progress(errors := make_console(stderr=True))
    for note in dict.fromkeys(note for recording in recordings for note in recording.notes):
        progress.notice(note)
    inputs = [Files(source).location]  # without a URI's secrets
    described = describe_sweep(inputs, workload, settings, "replay")
    location = output_location(output, inputs, fingerprint(described), progress.notice)
    with open_folder(location, described) as folder:
        try:
            with closing(JournalWriter(folder.contents, folder.guard)) as journal:
                for recording in recordings:
                    for model, job_id, effects in play(recording, folder.manifest.settings, folder):
                        journal.append(model, job_id, effects.trials, effects.outcome)
        except KeyboardInterrupt:
            merge(folder.contents, workload)
            raise
        winners, _ = merge(folder.contents, workload)
    print_summary(console := make_console(), workload, winners, [])
    for recording in recordings:
        if lost := losses(recording, folder.contents.outcomes[recording.name]):
            say(
                console,
                f"Loss against the best in the recording, over {count(len(lost), 'problem')}: "
                f"{mean(lost):.2%} on average, {max(lost):.2%} at worst",
            )
    say(errors, f"Results are in {folder.files.location}")
    return not winners["solution"].null_count
