"""This module holds the steps that a run and a replay share.

They open the folder, measure, derive the tables, and print a summary.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sweep.app.logs import debug_log
from sweep.core.errors import SweepError, describe
from sweep.core.interrupts import Interrupts
from sweep.core.options import RunOptions
from sweep.core.trials import ProblemResult
from sweep.core.units import count
from sweep.core.version import VERSION
from sweep.core.workload import Workload
from sweep.exporters.tensile_csv import store_tensile_csv
from sweep.readers.text.source import STANDARD_INPUT
from sweep.report.console import make_console, say
from sweep.report.old_winners import old_winner_notices
from sweep.report.page import render_report
from sweep.report.progress import Progress
from sweep.report.summary import print_summary
from sweep.store.denial import DENIED
from sweep.store.folder import Folder, open_folder
from sweep.store.manifest import fingerprint
from sweep.store.manifest_types import ManifestContent
from sweep.store.merge import REPORT, merge
from sweep.store.stored import StoredRun

_JOB_FOLDERS = "runtime_resources"  # under which Ray unpacks a job's working directory

logger = logging.getLogger(__name__)


def run_in_folder(
    workload: Workload,
    described: ManifestContent,
    options: RunOptions,
    progress: Progress,
    measure: Callable[[Folder, Interrupts], None],
) -> StoredRun:
    """Has `measure` append to the folder's journal, and then writes and prints the results.

    Raises SweepError, or KeyboardInterrupt after a signal. The same call then resumes.
    """
    location = output_location(options.output, described, progress.notice)
    with (
        Interrupts() as interrupts,
        open_folder(location, described) as folder,
        debug_log(folder.files, progress, options.verbose),
    ):
        logger.debug("gemm-sweep %s with %s", VERSION, folder.manifest.settings)
        _announce(folder, workload, options, progress)
        segments_before = len(folder.contents.segments)
        try:
            measure(folder, interrupts)
        except SweepError as error:
            logger.debug("the run stops: %s", error)
            if len(folder.contents.segments) > segments_before:
                with suppress(SweepError):  # the first fault is the one to report
                    write_results(folder, workload, progress)
            raise
        run = write_results(folder, workload, progress)
    print_summary(make_console(quiet=progress.console.quiet), workload, run)
    if interrupts.received:
        progress.remark(
            f"Stopped. What was measured is in {run.location}; the same command resumes."
        )
        raise KeyboardInterrupt

    for line in old_winner_notices(workload, folder.contents.outcomes):
        progress.notice(line)
    for model, outcomes in folder.contents.outcomes.items():
        if len(outcomes) < len(workload.entries) + len(workload.sequences):
            progress.notice(f"{model} is unfinished; run the same command where that GPU is")
    progress.remark(f"Results are in {run.location}")
    return run


def write_results(folder: Folder, workload: Workload, progress: Progress) -> StoredRun:
    """Derives the tables and the report from the journal."""
    merge(folder.contents, workload)
    run = StoredRun(folder.files, folder.contents)
    try:
        folder.files.write(REPORT, render_report(run))
    except Exception as error:  # whatever it is, the results are stored, and matter more
        logger.debug("the report failed", exc_info=True)
        with suppress(SweepError):
            folder.files.remove(REPORT)  # an earlier one would pass for this run's
        notice = f"{REPORT} was not written ({describe(error)}); `sweep report` tries again"
        say(make_console(stderr=True), notice, "yellow")
    if workload.file_settings.tensile_csv:
        for line in store_tensile_csv(run, workload.file_settings.winner_columns):
            progress.remark(f"Tensile's result CSV is {line}")
    return run


def output_location(output: str, described: ManifestContent, notify: Callable[[str], None]) -> str:
    """Returns `output` or else a name that follows from the sweep, so that a command resumes."""
    paths = described["inputs"]
    stem = "sizes" if not paths else "stdin" if paths[0] == STANDARD_INPUT else Path(paths[0]).stem
    location = output or f"sweep-runs/{stem}-{fingerprint(described)[:8]}"
    local = location.removeprefix("file://")
    if "://" in local or _JOB_FOLDERS not in Path.cwd().parts:
        return location
    path = Path(local).expanduser().resolve()
    if _JOB_FOLDERS not in path.parts:
        return location
    name = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path.name
    lasting = Path.home() / "gemm-sweep" / name
    notify(
        f"a job's working directory is deleted with the job, so results go to {lasting} on this "
        "node; a URI such as s3://bucket/run outlives the node too"
    )
    return str(lasting)


def _announce(folder: Folder, workload: Workload, options: RunOptions, progress: Progress) -> None:
    ids = {problem.id for problem in workload.entries}
    finished = sum(
        id in ids and isinstance(outcome, ProblemResult) and not outcome.is_quick
        for outcomes in folder.contents.timed().values()
        for id, outcome in outcomes.items()
    )
    if folder.manifest.resumed:
        progress.notice(
            f"resuming {folder.files.location}, where {count(finished, 'problem')} finished"
        )
    outcomes = (each for own in folder.contents.outcomes.values() for each in own.values())
    if denied := sum(each.reason == DENIED for each in outcomes):
        progress.notice(f"redoing {count(denied, 'result')} whose winner is now denied")
    if earlier := [each for each in folder.manifest.settings.deny if each not in options.deny]:
        progress.notice(f"this folder was told to deny {', '.join(earlier)}, which stays denied")
    for name, kept in folder.contents.damaged.items():
        lost = "its trials and results are passed over"
        if kept:
            lost = f"its results are passed over, and its {count(kept, 'trial')} kept"
        progress.notice(f"trials/{name} is damaged: {lost}. What that leaves unfinished is redone")
