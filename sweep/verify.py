"""`sweep verify`: times a run's winners against their defaults on this machine, outputs checked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sweep.errors import InputError, SweepError
from sweep.measure.statistics import Speedup
from sweep.readers.run import stored_workload
from sweep.report.gain import Gain, workload_gain
from sweep.schedule.lane import Past
from sweep.schedule.scheduler import ANY_OTHER_MODEL
from sweep.settings import Load, Settings
from sweep.store.folder import Folder
from sweep.store.journal import Outcomes
from sweep.store.manifest import stored_settings
from sweep.store.stored import StoredRun
from sweep.store.tables import winner_row
from sweep.tasks import Setup
from sweep.trials import Verdict
from sweep.workload.workload import Entry, Workload

Status = Literal["holds", "default", "unproven", "slower", "failed"]
FAULTS = ("slower", "failed")


class Checked(NamedTuple):
    """One winner: as the run reported it, and as it was measured here."""

    entry: Entry
    reported: Verdict
    held: Verdict

    @property
    def status(self) -> Status:
        held = self.held
        if held.withdrawn or not held.verified or not held.winner:
            return "failed"
        if held.winner == held.default:
            return "default"
        if not (held.speedup and held.speedup_low and held.speedup_high):
            return "unproven"
        gain = Speedup(held.speedup_low, held.speedup, held.speedup_high, held.speedup)
        return "holds" if gain.is_gain else "slower" if gain.is_loss else "unproven"


class Verification(NamedTuple):
    """What was found on one device model."""

    model: str
    reported: Gain | None
    held: Gain | None
    winners: list[Checked]
    library_winners: list[Checked]  # each library's best, where that is not the overall winner

    @property
    def faults(self) -> list[Checked]:
        return [each for each in (*self.winners, *self.library_winners) if each.status in FAULTS]


def _to_recheck(verdict: Verdict, load: Load) -> Verdict:
    def fresh(part: Verdict) -> Verdict:
        return replace(part, finalists=(), withdrawn=None, verified=False, reason="")

    return replace(
        fresh(verdict),
        libraries=tuple(map(fresh, verdict.libraries)),
        pending="recheck",
        throttles=load == "steady" or (load == "auto" and verdict.throttles),
    )


def _pasts(workload: Workload, outcomes: Outcomes, load: Load) -> dict[str, Past]:
    """Every problem counts as tuned, so that the scheduler is left with nothing but rechecks."""
    nothing = {problem.id: Verdict() for problem in workload.entries}
    return {ANY_OTHER_MODEL: Past(nothing)} | {
        model: Past(
            nothing
            | {
                id: _to_recheck(verdict, load)
                for id, verdict in own.items()
                if isinstance(verdict, Verdict) and verdict.winner
            }
        )
        for model, own in outcomes.items()
    }


def _gain(workload: Workload, model: str, verdicts: Mapping[str, Any]) -> Gain | None:
    entries = list(workload.entries.values())
    rows = {
        entry.problem.id: winner_row(entry, model, verdict)
        for entry in entries
        if isinstance(verdict := verdicts.get(entry.problem.id), Verdict)
    }
    return workload_gain(entries, rows)


def _verification(workload: Workload, model: str, stored: Outcomes, now: Outcomes) -> Verification:
    winners, library_winners = [], []
    for entry in workload.entries.values():
        reported, held = (each[model].get(entry.problem.id) for each in (stored, now))
        if isinstance(reported, Verdict) and isinstance(held, Verdict):
            winners.append(Checked(entry, reported, held))
            library_winners += [
                Checked(entry, was, own)
                for was, own in zip(reported.libraries, held.libraries, strict=True)
                if was.winner not in (None, reported.winner) and held.verified
            ]
    reported_gain = _gain(workload, model, stored[model])
    held_gain = _gain(workload, model, {**stored[model], **now[model]})
    return Verification(model, reported_gain, held_gain, winners, library_winners)


def _build_changes(stored: Mapping[str, Any], here: Mapping[str, Any]) -> Iterator[str]:
    for name, build in here["builds"].items():
        if (was := stored["builds"].get(name, build)) != build:
            yield f"the run was measured with {name} {was}, and this machine has {build}"


class Recheck:
    """What has to be measured to verify a run. The run's own folder is left as it is."""

    def __init__(self, location: str, load: Load) -> None:
        self._run = run = StoredRun(location)
        kind = run.manifest["settings"].get("device")
        if kind == "replay":
            raise InputError(
                run.location, "is a replay, and has nothing to launch; give a real run"
            )
        verdicts = (each for own in run.outcomes.values() for each in own.values())
        if not any(isinstance(each, Verdict) and each.winner for each in verdicts):
            raise InputError(run.location, "has no winner yet; run its command again to resume it")
        self.workload = stored_workload(run)
        self.pasts = _pasts(self.workload, run.outcomes, load)
        begun = stored_settings(run.manifest)
        settings = Settings(
            begun.providers, deny=begun.deny, seed=begun.seed,
            launch_timeout_s=begun.launch_timeout_s,
        )  # fmt: skip
        folder = run.manifest.get("provider_folder")
        folder = folder if folder and Path(folder).is_dir() else str(Path.cwd())
        self.setup = Setup("cpu" if kind == "cpu" else "auto", settings, folder)

    def results(self, scratch: Folder, notify: Callable[[str], None]) -> list[Verification]:
        """One for each of the run's device models that is here, from the folder measured into."""
        stored, now, here = self._run.outcomes, scratch.contents.outcomes, scratch.manifest.devices
        if not (models := sorted(now.keys() & stored.keys())):
            raise SweepError(
                f"{self._run.location} has winners for {' and '.join(stored)}, and here is "
                f"{' and '.join(here)}; verify it on the same model of device"
            )
        for model in sorted(stored.keys() - here.keys()):
            notify(f"{model} is not here, so its winners are not verified")
        for model in models:
            for change in _build_changes(self._run.manifest["devices"][model], here[model]):
                notify(change)
        return [_verification(self.workload, model, stored, now) for model in models]
