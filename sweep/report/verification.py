"""This module presents what `sweep verify` found, as a table and as JSON."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from sweep.analysis.verification import Checked, Verification
from sweep.core.labels import labels
from sweep.core.trials import split_key
from sweep.core.units import count
from sweep.race.statistics import CONFIDENCE
from sweep.report.console import say
from sweep.report.table import Table

_WORDS = {
    "holds": "holds",
    "default": "default stays",
    "unproven": "no proven gain",
    "slower": "SLOWER than the default",
    "failed": "FAILED",
}


def _row(model: str, checked: Checked) -> dict[str, Any]:
    reported, held, measured = checked.reported, checked.held, checked.status != "failed"
    provider, solution = split_key(reported.winner or "")
    figures = "speedup", "speedup_low", "speedup_high", "time_us", "default_time_us", "load"
    return {
        "problem_id": checked.entry.problem.id,
        "device": model,
        "provider": provider,
        "solution": solution,
        "status": checked.status,
        "reported_speedup": reported.speedup,
        **{name: getattr(held, name) if measured else None for name in figures},
        "reason": held.reason,
    }


def _totals(found: Verification) -> dict[str, Any]:
    held = found.held if found.held and found.held.compared else None
    reported = found.reported if found.reported and found.reported.compared else None
    return {
        "device": found.model,
        "speedup": held and held.speedup,
        "speedup_low": held and held.speedup_low,
        "speedup_high": held and held.speedup_high,
        "reported_speedup": reported and reported.speedup,
    }


def verification_as_dict(found: Sequence[Verification]) -> dict[str, Any]:
    """Returns the JSON form. Its top-level figures are those of the device that gains least."""
    devices = list(map(_totals, found))
    return min(devices, key=lambda totals: totals["speedup"] or float("inf")) | {
        "devices": devices,
        "problems": [_row(each.model, one) for each in found for one in each.winners],
        "libraries": [_row(each.model, one) for each in found for one in each.library_winners],
    }


def _times(speedup: float | None) -> str:
    return "-" if speedup is None else f"{speedup:.3f}x"


def _held(row: dict[str, Any]) -> str:
    if row["speedup"] is None or row.get("status") == "default":
        return _times(row["speedup"])
    return f"{_times(row['speedup'])} ({row['speedup_low']:.3f}-{row['speedup_high']:.3f})"


def print_verification(console: Console, found: Verification) -> None:
    say(console, f"Verified on {found.model}", "bold")
    cells, names = (
        [],
        labels(each.entry.problem for each in (*found.winners, *found.library_winners)),
    )
    for checked in (*found.winners, *found.library_winners):
        row, is_library = _row(found.model, checked), checked in found.library_winners
        label = names[checked.entry.problem.id] + (
            f", best of {row['provider']}" if is_library else ""
        )
        calls, reported = f"{checked.entry.calls:,}", _times(row["reported_speedup"])
        cells.append([label, calls, reported, _held(row), _WORDS[checked.status], row["solution"]])
    held = f">held ({CONFIDENCE:.0%} interval)"
    console.print(
        Table(
            ["problem", ">calls", ">reported", held, "result", "winner"], cells, ends_in_name=True
        )
    )
    for checked in found.faults:
        if checked.held.reason:
            say(console, f"{checked.entry.problem}: {checked.held.reason}", "red")
    if (totals := _totals(found))["speedup"]:
        reported = _times(totals["reported_speedup"])
        say(console, f"The workload, weighted by calls: reported {reported}, held {_held(totals)}")
    if found.faults:
        remedy = "Tune again, with --load steady if the slower ones were chosen in bursts."
        say(console, f"Do not deploy: {count(len(found.faults), 'winner')} did not hold. {remedy}")
