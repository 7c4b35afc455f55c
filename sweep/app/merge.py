"""This module runs `sweep merge`, which joins the finished problems of several runs."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import combinations

from sweep.app.lifecycle import run_in_folder
from sweep.app.reuse import copy_results, other_builds, other_conditions, other_settings
from sweep.core.errors import InputError
from sweep.core.interrupts import Interrupts
from sweep.core.options import RunOptions
from sweep.core.trials import ProblemResult
from sweep.core.workload import Workload
from sweep.readers.run import stored_workload
from sweep.report.console import make_console
from sweep.report.progress import Progress
from sweep.store.folder import Folder
from sweep.store.journal import JournalWriter, is_settled
from sweep.store.manifest import describe_sweep, stored_settings
from sweep.store.stored import StoredRun


def _require_comparable(first: StoredRun, second: StoredRun) -> None:
    ours, theirs = (each.manifest["devices"] for each in (first, second))
    reasons = [other_settings(*(stored_settings(each.manifest) for each in (second, first)))]
    if first.manifest["settings"]["device"] != second.manifest["settings"]["device"]:
        reasons.append("one is from a GPU, the CPU or a replay, and the other is not")
    for model in ours.keys() & theirs.keys():
        old, new = theirs[model]["builds"], ours[model]["builds"]
        reasons.append(other_builds(old, new))
    entries = stored_workload(first).entries
    for problem, entry in stored_workload(second).entries.items():
        if problem in entries and (why := other_conditions(entry, entries[problem])):
            reasons.append(f"both have {problem}, and {why}")
    if why := next(filter(None, reasons), ""):
        message = f"cannot join {first.location}: {why}; `sweep compare` sets them side by side"
        raise InputError(second.location, message)


def merge_runs(locations: Sequence[str], output: str) -> StoredRun:
    """Writes a run with every problem of these. A later run outranks an earlier one."""
    runs = [StoredRun(each) for each in dict.fromkeys(locations)]
    for run in runs:
        if run.manifest.get("checkout"):
            raise InputError(
                run.location, "holds Tensile's builds, which cannot be merged; export it alone"
            )
    for pair in combinations(runs, 2):
        _require_comparable(*pair)
    workload, progress = Workload(), Progress(make_console(stderr=True))
    for run in runs:
        workload.entries |= stored_workload(run).entries
        if run.manifest.get("sequences"):
            progress.notice(f"the sequences of {run.location} are left out, and its problems kept")
    workload.listed = len(workload.entries)
    settings = [stored_settings(run.manifest) for run in runs]
    # A solution is denied in the result only if every run kept it out.
    deny = tuple(each for each in settings[0].deny if all(each in own.deny for own in settings))
    device = str(runs[0].manifest["settings"]["device"])
    names = [run.location for run in runs]
    described = describe_sweep(names, workload, replace(settings[-1], deny=deny), device)
    for run in runs:
        if folder := run.manifest.get("provider_folder"):
            described["provider_folder"] = folder

    def copy(folder: Folder, _: Interrupts) -> None:
        if folder.contents.segments:
            raise InputError("-o", f"{folder.files.location} holds a run; name a new folder")
        taken = set[tuple[str, str]]()
        with closing(JournalWriter(folder.contents, folder.guard)) as journal:
            for run in reversed(runs):
                folder.manifest.add_devices(run.manifest["devices"])
                for model, outcomes in run.outcomes.items():
                    results = {
                        id: each
                        for id, each in outcomes.items()
                        if isinstance(each, ProblemResult) and is_settled(each)
                        if (model, id) not in taken
                    }
                    copy_results(run, model, results, journal)
                    taken |= {(model, id) for id in results}

    return run_in_folder(workload, described, RunOptions(output=output, deny=deny), progress, copy)
