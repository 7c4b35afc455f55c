"""This module compares what `sweep verify` measured with what the run reported."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from sweep.analysis.gain import Gain, workload_gain
from sweep.core.tables import winner_row
from sweep.core.trials import ProblemResult
from sweep.core.workload import Entry, Workload
from sweep.race.statistics import Speedup
from sweep.store.journal import Outcomes

HoldStatus = Literal["holds", "default", "unproven", "slower", "failed"]
FAULTS = ("slower", "failed")


class Checked(NamedTuple):
    """Checked pairs a winner's reported result with the result of timing it again."""

    entry: Entry
    reported: ProblemResult
    held: ProblemResult

    @property
    def status(self) -> HoldStatus:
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
    """A Verification holds what `sweep verify` found on one device model."""

    model: str
    reported: Gain | None
    held: Gain | None
    winners: list[Checked]
    library_winners: list[Checked]  # each library's best, where that is not the overall winner

    @property
    def faults(self) -> list[Checked]:
        return [each for each in (*self.winners, *self.library_winners) if each.status in FAULTS]


def _gain(workload: Workload, model: str, results: Mapping[str, Any]) -> Gain | None:
    entries = list(workload.entries.values())
    rows = {
        entry.problem.id: winner_row(entry, model, result)
        for entry in entries
        if isinstance(result := results.get(entry.problem.id), ProblemResult)
    }
    return workload_gain(entries, rows)


def compare_with_reported(
    workload: Workload, model: str, stored: Outcomes, now: Outcomes
) -> Verification:
    winners, library_winners = [], []
    for entry in workload.entries.values():
        reported, held = (each[model].get(entry.problem.id) for each in (stored, now))
        if isinstance(reported, ProblemResult) and isinstance(held, ProblemResult):
            winners.append(Checked(entry, reported, held))
            library_winners += [
                Checked(entry, was, own)
                for was, own in zip(reported.libraries, held.libraries, strict=True)
                if was.winner not in (None, reported.winner) and held.verified
            ]
    reported_gain = _gain(workload, model, stored[model])
    held_gain = _gain(workload, model, {**stored[model], **now[model]})
    return Verification(model, reported_gain, held_gain, winners, library_winners)
