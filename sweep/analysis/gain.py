"""This module computes how much faster a whole workload runs on one device model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sweep.core.tables import Row
from sweep.core.trials import FAULT_VERBS, FAULTS
from sweep.core.units import count
from sweep.core.weights import default_times_us
from sweep.core.workload import Entry


class Gain(NamedTuple):
    """A Gain is a workload's time before and after tuning, with each problem weighted by calls."""

    before_us: float
    after_us: float
    # These put every problem at the same end of its interval. Problems share a GPU's clock and
    # temperature, so their errors cannot be trusted to cancel.
    speedup_low: float
    speedup_high: float
    tuned_share: float  # of `before_us`
    compared: int  # problems that have a winner and a default
    faster: int
    estimated: int  # problems whose default was never timed
    unverified: int  # problems that still await a step, and so count as unchanged

    @property
    def speedup(self) -> float:
        return self.before_us / self.after_us


def has_failed(row: Row) -> bool:
    return not (row["solution"] or row["left_out"])


def workload_gain(entries: Sequence[Entry], rows: Mapping[str, Row]) -> Gain | None:
    """Returns the gain, given the winners' `rows` by problem id.

    A problem that was not tuned counts as unchanged.
    """
    counted = [e for e in entries if e.problem.id not in rows or not has_failed(rows[e.problem.id])]
    measured_us = {
        id: time_us
        for id, row in rows.items()
        if not has_failed(row) and (time_us := row["default_time_us"] or row["time_us"])
    }
    times_us = default_times_us(counted, measured_us) if measured_us else []
    before_us = sum(entry.calls * us for entry, us in zip(counted, times_us, strict=False))
    if not before_us:
        return None
    won = {id: row for id, row in rows.items() if row["solution"]}
    compared = [row for row in won.values() if row["speedup"]]
    # The samples that chose a winner flatter it, so an unverified gain does not count. Folders of
    # release 0.1 have no other samples, so their gains do.
    verified = [row for row in compared if row["verified"] is not False]

    def after_us(column: str) -> float:
        saved_us = sum(r["calls"] * r["default_time_us"] * (1 - 1 / r[column]) for r in verified)
        return float(before_us - saved_us)

    return Gain(
        before_us=before_us,
        after_us=after_us("speedup"),
        speedup_low=before_us / after_us("speedup_low"),
        speedup_high=before_us / after_us("speedup_high"),
        tuned_share=sum(row["calls"] * measured_us[id] for id, row in won.items()) / before_us,
        compared=len(compared),
        faster=sum(row["speedup"] > 1 for row in verified),
        estimated=len(counted) - len(measured_us),
        unverified=len(compared) - len(verified),
    )


def describe_other_providers(
    entries: Sequence[Entry], rows: Mapping[str, Row], libraries: Iterable[Row]
) -> str | None:
    """Says what is left of the gain if no problem changes its provider, where any winner does.

    An exported file steers one library, so it cannot select another's winner.
    """
    crossing = {
        id: row
        for id, row in rows.items()
        if row["speedup"] and row["provider"] != row["default_provider"]
    }
    bests = {(row["problem_id"], row["provider"]): row for row in libraries if row["speedup"]}
    unchanged = dict.fromkeys(("speedup", "speedup_low", "speedup_high"), 1.0)
    own = {
        id: bests.get((id, row["default_provider"]), row | unchanged)
        for id, row in crossing.items()
    }
    if not (own and (gain := workload_gain(entries, {**rows, **own}))):
        return None
    return (
        f"The winner and the default are from different providers in {count(len(own), 'problem')}. "
        f"Without a change of provider, the gain is {gain.speedup:.3f}x "
        f"({gain.speedup_low:.3f}-{gain.speedup_high:.3f})"
    )


def faulty_defaults(rows: Iterable[Row]) -> list[Row]:
    """Returns one of these rows of winners or libraries for each default that harms its caller."""
    faulty = (row for row in rows if row["default_failure"] in FAULTS)
    return list({(r["device"], r["problem_id"], r["default_provider"]): r for r in faulty}.values())


def describe_faulty_default(row: Row, problem: object) -> str:
    name = (
        row["default_solution"]
        if row["default_solution_index"] is None
        else row["default_solution_index"]
    )
    fix = (
        "deploy its winner, which passed validation"
        if row["validated"]
        else "no validated solution replaces it"
    )
    verb = FAULT_VERBS[row["default_failure"]]
    return f"{row['default_provider']}'s default ({name}) {verb} for {problem}; {fix}"
