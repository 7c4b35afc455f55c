"""This module takes finished problems from earlier runs, for `--reuse` and `sweep merge`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pyarrow.compute as pc

from sweep.core.errors import InputError
from sweep.core.options import OPTIONS, Settings
from sweep.core.trials import ProblemResult, is_denied
from sweep.core.units import count
from sweep.core.workload import Entry, Workload
from sweep.messages import Ready
from sweep.providers import is_optional
from sweep.readers.run import stored_workload
from sweep.report.progress import Progress
from sweep.store.folder import Folder
from sweep.store.journal import JournalWriter, is_settled
from sweep.store.manifest import stored_settings
from sweep.store.stored import StoredRun

# The settings that change what a result means. How long a search went on does not.
_DECISIVE = "providers", "kernels", "protocol", "validate", "load"
_DIGESTS = {"tensile_digest": "--tensile", "library_digest": "--library"}


def other_settings(old: Settings, new: Settings) -> str:
    """Returns why results under these two settings are not comparable, or nothing."""
    flags = {name: OPTIONS[name].flags[-1] for name in _DECISIVE} | _DIGESTS
    if changed := [
        flag for name, flag in flags.items() if getattr(old, name) != getattr(new, name)
    ]:
        return f"it was run with another {' and '.join(changed)}"
    return "its gains were never verified" if old.verifies != new.verifies else ""


def other_builds(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Returns why builds differ. An optional library is recorded only where a problem needed it."""
    for name, build in new.items():
        if old.get(name, build if is_optional(name) else None) != build:
            return f"it had {name} {old.get(name, 'absent')}, and not {build}"
    return ""


def other_conditions(old: Entry, new: Entry) -> str:
    if old.timing != new.timing:
        return "they were timed otherwise (launches, rotation, workspace or flush)"
    if old.spaces != new.spaces:
        return "they had other kernel spaces"
    is_same = (old.from_rocblas, old.rocblas_share >= 0.5) == (
        new.from_rocblas,
        new.rocblas_share >= 0.5,
    )
    return "" if is_same else "they were called through another library"


def copy_results(
    run: StoredRun, model: str, results: Mapping[str, ProblemResult], journal: JournalWriter
) -> None:
    """Appends these problems' trials and then their results, so that a stop loses no trial."""
    if results:
        is_own = (pc.field("device") == model) & pc.field("problem_id").isin(list(results))
        for batch in run.results.filter(is_own).to_batches():
            journal.append(model, "", batch, None)
    for id, result in results.items():
        journal.append(model, id, None, result)


class Reuse:
    """Reuse holds the runs of `--reuse` until a worker says which device and builds are at hand."""

    def __init__(self, locations: Sequence[str], workload: Workload, progress: Progress) -> None:
        try:
            self._runs = [StoredRun(each) for each in dict.fromkeys(locations)]
        except InputError as error:
            raise InputError("--reuse", str(error).removeprefix("RUN: ")) from None
        self._entries = {entry.problem.id: entry for entry in workload.entries.values()}
        self._progress = progress

    def take(
        self, ready: Ready, folder: Folder, journal: JournalWriter
    ) -> dict[str, ProblemResult]:
        """Copies what holds for this device model into the journal, and returns it by id."""
        model, taken = ready.device.model, dict[str, ProblemResult]()
        begun = {
            id for pairs in folder.contents.problem_ids.values() for m, id in pairs if m == model
        }
        for run in self._runs:
            wanted = [id for id in self._entries if id in run.problems and id not in taken]
            wanted = [id for id in wanted if id not in begun]
            reasons = dict(self._reasons(run, wanted, ready, folder.manifest.settings))
            outcomes = ((id, run.outcomes[model][id]) for id in wanted if not reasons[id])
            results = {id: each for id, each in outcomes if isinstance(each, ProblemResult)}
            copy_results(run, model, results, journal)
            taken |= results
            self._progress.notice(f"reusing {count(len(results), 'problem')} of {run.location}")
            for why, number in Counter(filter(None, reasons.values())).items():
                self._progress.notice(f"not reusing {number:,} of {run.location}: {why}")
        return taken

    def _reasons(
        self, run: StoredRun, ids: Sequence[str], ready: Ready, settings: Settings
    ) -> Iterator[tuple[str, str]]:
        """Yields each id with the reason that it cannot be reused, or with nothing."""
        devices, model = run.manifest["devices"], ready.device.model
        if model not in devices:
            whole = f"it was measured on {', '.join(devices) or 'no device'}"
        else:
            whole = other_builds(devices[model]["builds"], ready.builds)
        whole = whole or other_settings(stored_settings(run.manifest), settings)
        old = {entry.problem.id: entry for entry in stored_workload(run).entries.values()}
        for id in ids:
            result = run.outcomes.get(model, {}).get(id)
            why = whole or other_conditions(old[id], self._entries[id])
            if not (isinstance(result, ProblemResult) and is_settled(result)):
                why = why or "they are unfinished there, or have no winner"
            elif any(
                is_denied(p.winner or "", p.winner_index, settings.deny) for p in result.parts
            ):
                why = why or "their winners are now denied"
            yield id, why
