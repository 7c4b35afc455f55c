"""This module prints the summary of a finished run."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from rich.console import Console

from sweep.analysis.gain import (
    describe_faulty_default,
    describe_other_providers,
    faulty_defaults,
    has_failed,
    workload_gain,
)
from sweep.core.trials import split_key
from sweep.core.units import count
from sweep.core.workload import LayerSequence, Workload
from sweep.race.statistics import CONFIDENCE
from sweep.report.console import say_wrapped
from sweep.report.failure_lines import describe_failures, describe_refusals, failed_solutions
from sweep.report.run_labels import problem_labels
from sweep.report.table import Table
from sweep.store.stored import StoredRun

_MOST_ROWS, _MOST_FAULTY = 200, 20
_SHORT_NAME, _LONGEST_NAME = 16, 72


def _time(time_us: float | None) -> str:
    return "-" if time_us is None else f"{time_us:,.2f}"


def _cut(name: str) -> str:
    """Shortens a name. Tensile's run to hundreds of characters, and it is the index that counts."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def _solution(name: str, index: int | None) -> str:
    return name if index is None else f"{index} {_cut(name)}"


def _winner(row: Mapping[str, Any]) -> str:
    """Returns the winner's name with remarks, which go before a long name, lest they be cut."""
    remarks = [] if row["validated"] else ["(not validated)"]
    if row["tied_with"]:
        remarks.append(f"(tied with {len(row['tied_with']):,})")
    index, name = row["solution_index"], row["solution"]
    words = (
        [name, *remarks]
        if len(name) <= _SHORT_NAME
        else [*remarks, name if index is None else _cut(name)]
    )
    return " ".join(words if index is None else [str(index), *words])


def _gain(row: Mapping[str, Any]) -> str:
    if row["speedup"] is None:
        return "-"
    if row["speedup"] == 1:
        return "default stays"
    return _with_interval(row, "speedup")


def _with_interval(row: Mapping[str, Any], column: str) -> str:
    return f"{row[column]:.3f}x ({row[f'{column}_low']:.3f}-{row[f'{column}_high']:.3f})"


def _tried(row: Mapping[str, Any]) -> str:
    tried, solutions = row["solutions_tried"], row["solutions"]
    if solutions is None:
        return f"{tried:,} (quick pass)"
    if tried >= solutions:
        return f"all {solutions:,}"
    return f"{tried:,} of {solutions:,} ({100 * tried / solutions:.3g}%, {row['search']})"


def print_summary(console: Console, workload: Workload, run: StoredRun) -> None:
    labels = problem_labels(run)
    rows, libraries, failed = (
        run.winners.to_pylist(),
        run.libraries.to_pylist(),
        failed_solutions(run),
    )
    for row in (faulty := faulty_defaults([*rows, *libraries]))[:_MOST_FAULTY]:
        said = describe_faulty_default(row, labels[row["problem_id"]])
        say_wrapped(console, f"On {row['device']}, {said}", "bold red")
    if len(faulty) > _MOST_FAULTY:
        say_wrapped(
            console, f"... and {len(faulty) - _MOST_FAULTY:,} more faulty defaults", "bold red"
        )
    for model in dict.fromkeys(row["device"] for row in rows):
        say_wrapped(console, f"Winners on {model}", "bold")
        own = [row for row in rows if row["device"] == model]
        _print_winners(console, own, labels)
        for line in (*describe_failures(failed.get(model, [])), *describe_refusals(own)):
            say_wrapped(console, line, "yellow")
        _print_totals(console, workload, own, [row for row in libraries if row["device"] == model])
        for sequence in workload.sequences:
            for record in run.sequences:
                if (record["sequence_id"], record["device"]) == (sequence.id, model):
                    _print_sequence(console, sequence, record)
        console.print()


def _print_winners(console: Console, rows: list[dict[str, Any]], labels: Mapping[str, str]) -> None:
    won = [row for row in rows if row["solution"]]
    shown = won
    if len(won) > _MOST_ROWS:
        shown = sorted(won, key=lambda row: -row["calls"] * row["time_us"])[:_MOST_ROWS]
    headers = [
        "problem",
        ">calls",
        ">default us",
        ">best us",
        ">GFLOP/s",
        f">gain ({CONFIDENCE:.0%} interval)",
        "load",
        ">tried",
        "winner",
    ]
    cells = [
        [
            labels[row["problem_id"]],
            f"{row['calls']:,}",
            _time(row["default_time_us"]),
            _time(row["time_us"]),
            f"{row['gflops']:,.1f}",
            _gain(row),
            row["load"],
            _tried(row),
            _winner(row),
        ]
        for row in shown
    ]
    if cells:
        minor = "calls", "GFLOP/s", "load", "tried"
        console.print(Table(headers, cells, minor, ends_in_name=True))
    _print_against_dense(console, [row for row in shown if row["dense_solution"]], labels)
    if len(won) > len(shown):
        say_wrapped(
            console, f"... and {len(won) - len(shown):,} lighter problems, which winners.csv lists"
        )
    for row in rows:
        if row["reason"] and not row["left_out"] and (row in shown or not row["withdrawn"]):
            result = "" if row["solution"] else "no winner: "
            say_wrapped(console, f"{labels[row['problem_id']]}: {result}{row['reason']}", "yellow")


def _print_against_dense(
    console: Console, rows: list[dict[str, Any]], labels: Mapping[str, str]
) -> None:
    if not rows:
        return
    say_wrapped(console, "Sparse winners against the best dense solution", "bold")
    gain = f">gain ({CONFIDENCE:.0%} interval)"
    cells = [
        [
            labels[row["problem_id"]],
            _time(row["dense_time_us"]),
            _time(row["time_us"]),
            _with_interval(row, "speedup_over_dense"),
            _solution(row["dense_solution"], row["dense_solution_index"]),
        ]
        for row in rows
    ]
    console.print(
        Table(["problem", ">dense us", ">sparse us", gain, "best dense"], cells, ends_in_name=True)
    )


def _print_totals(
    console: Console,
    workload: Workload,
    rows: list[dict[str, Any]],
    libraries: list[dict[str, Any]],
) -> None:
    for reason, problems in Counter(row["reason"] for row in rows if row["left_out"]).items():
        say_wrapped(console, f"{count(problems, 'problem')} {reason}", "yellow")
    by_id = {row["problem_id"]: row for row in rows}
    entries = [entry for entry in workload.entries.values() if entry.problem.id in by_id]
    if not (gain := workload_gain(entries, by_id)):
        return
    won = sum(bool(row["solution"]) for row in rows)
    share = f"Tuned {count(won, 'problem')}, {gain.tuned_share:.1%} of the workload's time"
    if gain.estimated:
        share += f" (estimated for {count(gain.estimated, 'problem')})"
    if failed := sum(map(has_failed, rows)):
        share += f", not counting {count(failed, 'problem')} without a winner"
    say_wrapped(console, share)
    if gain.compared:
        say_wrapped(
            console,
            f"{gain.faster:,} of {count(gain.compared, 'problem')} beat the default. The workload, "
            f"weighted by calls: {_time(gain.before_us)} us -> {_time(gain.after_us)} us, "
            f"{gain.speedup:.3f}x ({gain.speedup_low:.3f}-{gain.speedup_high:.3f})",
        )
    if others := describe_other_providers(entries, by_id, libraries):
        say_wrapped(console, others, "yellow")
    if withdrawn := sum(bool(row["withdrawn"]) for row in rows):
        say_wrapped(
            console, f"Withdrawn for not holding when timed again: {count(withdrawn, 'winner')}"
        )
    if gain.unverified:
        waiting = count(gain.unverified, "problem")
        remedy = "the same command goes on with them"
        say_wrapped(
            console, f"Not verified, and counted as unchanged: {waiting}; {remedy}", "yellow"
        )


def _print_sequence(console: Console, sequence: LayerSequence, record: Mapping[str, Any]) -> None:
    console.print()
    say_wrapped(console, f"Sequence {sequence.name}", "bold")
    headers = ["layer", "problem", ">as filed us", ">tuned us"]
    if sequence.print_kernel_info:
        headers += ["as filed", "tuned"]
    cells = []
    for layer, times in zip(sequence.layers, record["layers"], strict=False):
        row = [layer.name, str(layer.problem or "FLUSH")]
        row += [_time(times["time_us"]), _time(times["tuned_time_us"])]
        if sequence.print_kernel_info:
            keys = times["solution"], times["tuned_solution"]
            row += [split_key(key)[1] if key else "" for key in keys]
        cells.append(row)
    if cells:
        console.print(Table(headers, cells))
    for times in record["layers"]:
        if times["reason"]:
            say_wrapped(console, f"{times['name']}: {times['reason']}", "yellow")
    if record["time_us"] is None:
        say_wrapped(console, f"No pass time: {record['reason']}", "yellow")
        return
    timing, before, after = sequence.timing, record["time_us"], record["tuned_time_us"]
    say_wrapped(
        console,
        f"One pass: {_time(before)} us as filed, {_time(after)} us with the winners, "
        f"{before / after:.3f}x ({timing.cold:,} cold and {timing.hot:,} timed passes, "
        f"by {record['method']})",
    )
