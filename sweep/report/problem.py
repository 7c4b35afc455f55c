"""This module prints what a run found for one problem, for `sweep show`."""

import re
from collections.abc import Iterator
from textwrap import shorten

import pyarrow.compute as pc
from rich.console import Console

from sweep.core.errors import InputError
from sweep.core.tables import Row
from sweep.core.trials import SIBLING_STAGE, SIBLING_STEADY_STAGE, ProblemResult, solution_key
from sweep.core.units import count
from sweep.core.workload import Entry
from sweep.exporters.bench_command import bench_command
from sweep.report.console import say
from sweep.report.run_labels import problem_labels
from sweep.report.table import Table
from sweep.store.stored import StoredRun

_MOST_ROWS, _REASON_WIDTH = 10, 160


def find_problems(run: StoredRun, wanted: str) -> list[str]:
    """Returns the ids that begin with this text, or those of the problems of size MxNxK[xBATCH]."""
    is_size = re.fullmatch(r"\d+(x\d+){2,3}", wanted)
    found = [
        id
        for id, p in run.problems.items()
        if (
            wanted in (f"{p.m}x{p.n}x{p.k}", f"{p.m}x{p.n}x{p.k}x{p.batch}")
            if is_size
            else id.startswith(wanted)
        )
    ]
    if not (wanted and found):
        remedy = f"give a problem_id or MxNxK, as `sweep show {run.location}` lists them"
        raise InputError("PROBLEM", f"{run.location} has no problem {wanted[:40]!r}; {remedy}")
    return found


def _key(row: Row) -> str:
    return solution_key(row["provider"], row["solution"])


def _fastest(trials: list[Row], result: ProblemResult) -> Iterator[list[str]]:
    """Yields each solution's last time in the race. Those that lasted the longest come first."""
    raced = [
        t
        for t in trials
        if t["time_us"] and t["stage"] not in (SIBLING_STAGE, SIBLING_STEADY_STAGE)
    ]
    stages = list(dict.fromkeys(row["stage"] for row in reversed(raced)))
    failed = {_key(row) for row in trials if row["status"] != "ok"}
    latest = {_key(row): row for row in raced if _key(row) not in failed}
    roles = dict.fromkeys(result.tied_with, "tied") | {result.withdrawn: "withdrawn"}
    roles |= {result.default: "default"} | {result.winner: "winner"}

    def rank(key: str) -> tuple[bool, int, float]:
        return key != result.winner, stages.index(latest[key]["stage"]), latest[key]["time_us"]

    for key in sorted(latest, key=rank)[:_MOST_ROWS]:
        row = latest[key]
        index = "" if row["solution_index"] is None else str(row["solution_index"])
        yield [roles.get(key, ""), f"{row['time_us']:,.2f}", row["stage"], index, key]


def _verdict(result: ProblemResult) -> str:
    if not result.winner:
        return f"No winner: {result.reason}"
    gain = "there is no default to compare it with"
    if result.winner == result.default:
        gain = "it is the default"
    elif result.speedup and result.speedup_low and result.speedup_high:
        gain = (
            f"{result.speedup:.3f}x ({result.speedup_low:.3f}-{result.speedup_high:.3f}) "
            f"over {result.default}"
        )
    return f"Winner: {result.winner}, {result.time_us:,.2f} us under {result.load} load; {gain}"


def _commands(run: StoredRun, entry: Entry, model: str) -> Iterator[str]:
    problem = entry.problem.for_arch(run.manifest["devices"][model]["arch"])
    is_own = (pc.field("device") == model) & (pc.field("problem_id") == entry.problem.id)
    for row in run.libraries.filter(is_own).to_pylist():
        indexes = {"its default": row["default_solution_index"], "its best": row["solution_index"]}
        if len(set(indexes.values())) == 1:
            indexes = {"its best, which is its default": row["solution_index"]}
        for what, index in indexes.items():
            if command := bench_command(row["provider"], problem, entry.timing, index):
                yield f"# {row['provider']}, {what}\n{command}"


def print_problem(console: Console, run: StoredRun, id: str) -> None:
    entry, label = run.entries[list(run.problems).index(id)], problem_labels(run)[id]
    for model in run.manifest["devices"] or [""]:
        say(
            console,
            f"{label} on {model or 'no device'} (id {id}, {count(entry.calls, 'call')})",
            "bold",
        )
        if not isinstance(result := run.outcomes.get(model, {}).get(id), ProblemResult):
            say(console, "It is unfinished.\n")
            continue
        say(console, _verdict(result))
        is_own = (pc.field("device") == model) & (pc.field("problem_id") == id)
        trials = run.results.filter(is_own).to_pylist()
        if rows := list(_fastest(trials, result)):
            console.print(Table(["", ">us", "last stage", ">index", "solution"], rows))
        if result.tied_with:
            say(console, f"Tied with: {', '.join(result.tied_with[:_MOST_ROWS])}")
        failures = {_key(row): row for row in trials if row["status"] != "ok"}
        # Faults matter more than refusals.
        ordered = sorted(failures.items(), key=lambda each: each[1]["status"] == "unsupported")
        for key, row in ordered[:_MOST_ROWS]:
            say(
                console,
                f"{row['status']}: {key}: {shorten(row['reason'] or '', _REASON_WIDTH)}",
                "yellow",
            )
        if len(failures) > _MOST_ROWS:
            say(console, f"... and {len(failures) - _MOST_ROWS:,} more, in results.parquet")
        commands = list(_commands(run, entry, model))
        say(
            console, "\n".join(commands or ["No vendor's bench command runs this solution."]) + "\n"
        )
