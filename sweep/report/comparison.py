"""This module presents a comparison of two runs as text and as JSON."""

from collections import Counter
from typing import Any

from rich.console import Console

from sweep.analysis.compare.noise import Change
from sweep.analysis.compare.runs import ROLES, Compared, ComparedGroup, Comparison, Pairing
from sweep.core.labels import labels
from sweep.core.trials import FAULT_VERBS
from sweep.core.units import count
from sweep.report.console import say
from sweep.report.table import Table

_MOST_ROWS = 20  # of each kind
_FINDINGS = ("regression", "maybe slower", "gain", "maybe faster")
_ABSENCES = {
    "lost_winner": "lost its winner",
    "new_winner": "has a winner now",
    "no_winner": "no winner in either",
    "only_in_a": "only in A",
    "only_in_b": "only in B",
}


def _change_as_dict(change: Change) -> dict[str, Any]:
    return change._asdict() | {"ratio": change.ratio}


def _role_as_dict(role: ComparedGroup) -> dict[str, Any]:
    problems = [
        {
            "problem_id": each.problem_id,
            "problem": str(each.problem),
            "calls": each.calls,
            "a_solution": each.a_solution,
            "b_solution": each.b_solution,
            **_change_as_dict(each.change),
        }
        for each in role.problems
    ]
    return {"workload": _change_as_dict(role.workload), "problems": problems}


def _pairing_as_dict(pairing: Pairing) -> dict[str, Any]:
    return {
        "a_device": pairing.a_device,
        "b_device": pairing.b_device,
        "warnings": [caveat._asdict() for caveat in pairing.caveats],
        **{
            f"{name}s": _role_as_dict(pairing.roles[name]) if name in pairing.roles else None
            for name in ROLES
        },
        "unmatched": [
            each._asdict() | {"problem": str(each.problem)} for each in pairing.unmatched
        ],
        "broken_defaults": [
            each._asdict() | {"problem": str(each.problem)} for each in pairing.broken_defaults
        ],
    }


def comparison_as_dict(comparison: Comparison) -> dict[str, Any]:
    return {
        "a": comparison.a,
        "b": comparison.b,
        "threshold": comparison.threshold,
        "regressions": comparison.regressions,
        "problems": comparison.problems,
        "compared": comparison.compared,
        "warnings": [caveat._asdict() for caveat in comparison.caveats],
        "devices": [_pairing_as_dict(pairing) for pairing in comparison.pairings],
    }


def _devices(pairing: Pairing) -> str:
    same = pairing.a_device == pairing.b_device
    return pairing.a_device if same else f"{pairing.a_device} (A) and {pairing.b_device} (B)"


def print_warnings(console: Console, comparison: Comparison) -> None:
    for caveat in comparison.caveats:
        say(console, f"warning: {caveat.message}", "yellow")
    for pairing in comparison.pairings:
        where = f"on {_devices(pairing)}, " if len(comparison.pairings) > 1 else ""
        for caveat in pairing.caveats:
            say(console, f"warning: {where}{caveat.message}", "yellow")


def print_comparison(console: Console, comparison: Comparison) -> None:
    say(console, f"A is {comparison.a}\nB is {comparison.b}\n")
    for pairing in comparison.pairings:
        for name, role in pairing.roles.items():
            say(console, f"{name.capitalize()}s on {_devices(pairing)}", "bold")
            _print_role(console, role)
            console.print()
        for each in pairing.broken_defaults[:_MOST_ROWS]:
            verb = FAULT_VERBS[each.status]
            say(console, f"In B, {each.provider}'s default {verb} for {each.problem}", "red")
        _print_rest(console, len(pairing.broken_defaults[_MOST_ROWS:]))
        if pairing.unmatched:
            say(console, f"Not compared on {_devices(pairing)}", "bold")
            _print_unmatched(console, pairing)
            console.print()
    compared, problems = comparison.compared, count(comparison.problems, "problem")
    extent = f"{'' if comparison.problems == compared else 'only '}{compared:,} of {problems}"
    if regressed := sum(len(pairing.regressed) for pairing in comparison.pairings):
        finding = f"{regressed:,} of {count(compared, 'problem')} regressed"
    else:
        finding = "The workload regressed" if comparison.regressions else "No regression"
    style = "red" if comparison.regressions else "green" if comparison.is_whole else "yellow"
    say(console, f"{finding} from A to B; compared {extent}", f"bold {style}")


def _cells(each: Compared, label: str) -> list[str]:
    change = each.change
    return [
        label,
        f"{each.calls:,}",
        f"{change.a_us:,.2f}",
        f"{change.b_us:,.2f}",
        f"{change.ratio - 1:+.1%}",
        f"{change.margin:.1%}",
        "same" if each.a_solution == each.b_solution else "another",
        change.finding,
    ]


def _print_role(console: Console, role: ComparedGroup) -> None:
    ordered = sorted(
        role.problems, key=lambda each: -each.calls * abs(each.change.b_us - each.change.a_us)
    )
    groups = [[each for each in ordered if each.change.finding == name] for name in _FINDINGS]
    headers = ["problem", ">calls", ">A us", ">B us", ">time", ">margin", "solution", "finding"]
    names = labels(each.problem for each in role.problems)
    if cells := [
        _cells(each, names[each.problem.id]) for group in groups for each in group[:_MOST_ROWS]
    ]:
        console.print(Table(headers, cells))
    _print_rest(console, sum(map(len, groups)) - len(cells))
    tally = Counter(each.change.finding for each in role.problems)
    parts = [count(tally["regression"], "regression"), count(tally["gain"], "gain")]
    if unsure := tally["maybe slower"] + tally["maybe faster"]:
        parts.append(f"{unsure:,} unsure")
    say(console, f"{count(len(ordered), 'problem')}: {', '.join(parts)}, {tally['same']:,} same")
    whole = role.workload
    say(
        console,
        f"The workload, weighted by calls: {whole.a_us:,.2f} us -> {whole.b_us:,.2f} us, "
        f"{whole.ratio - 1:+.1%} with a margin of {whole.margin:.1%}: {whole.finding}",
    )


def _print_unmatched(console: Console, pairing: Pairing) -> None:
    names = labels(each.problem for each in pairing.unmatched)
    cells = [
        [names[each.problem.id], words, each.reason]
        for kind, words in _ABSENCES.items()
        for each in [each for each in pairing.unmatched if each.kind == kind][:_MOST_ROWS]
    ]
    console.print(Table(["problem", "finding", "reason"], cells))
    _print_rest(console, len(pairing.unmatched) - len(cells))


def _print_rest(console: Console, rows: int) -> None:
    if rows:
        say(console, f"... and {rows:,} more, which --json lists")
