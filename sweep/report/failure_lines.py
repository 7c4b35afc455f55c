"""This module sums up, for the terminal, the solutions and providers that failed in a run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import pyarrow.compute as pc

from sweep.core.tables import Row
from sweep.core.units import count
from sweep.store.merge import REPORT
from sweep.store.stored import StoredRun

_WHAT_HAPPENED = {
    "wrong": "gave a wrong result",
    "crashed": "crashed",
    "timed_out": "hung",
    "compile_failed": "did not compile",
}
_COLUMNS = ["device", "status", "problem_id", "provider", "solution", "solution_index"]
_MOST_NAMED, _LONGEST_NAME = 3, 40


def failed_solutions(run: StoredRun) -> dict[str, list[Row]]:
    """Returns a row for each solution and problem that failed, by device model."""
    found = defaultdict(list)
    for trials in run.result_batches(_COLUMNS):
        failed = trials.filter(pc.field("status").isin(list(_WHAT_HAPPENED)))
        for row in failed.group_by(_COLUMNS, use_threads=False).aggregate([]).to_pylist():
            found[row["device"]].append(row)
    return found


def _name(row: Row) -> str:
    index = row["solution_index"]
    return f"{row['provider']}:{row['solution'] if index is None else index}"


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def describe_failures(failed: Sequence[Row]) -> Iterator[str]:
    for status, happened in _WHAT_HAPPENED.items():
        if own := [row for row in failed if row["status"] == status]:
            names = [name for name, _ in Counter(map(_name, own)).most_common()]
            named = ", ".join(map(_shortened, names[:_MOST_NAMED]))
            if len(names) > _MOST_NAMED:
                named += f" and {len(names) - _MOST_NAMED:,} more"
            problems = count(len({row["problem_id"] for row in own}), "problem")
            yield f"{count(len(names), 'solution')} {happened}, on {problems}: {named}"
    if failed:
        yield f"{REPORT} has each failure, with its reason"


def describe_refusals(winners: Iterable[Row]) -> Iterator[str]:
    """Yields a line for each provider that offered nothing for problems that others served."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for row in winners:
        for refusal in (row["refusals"] or "").splitlines():
            provider, _, reason = refusal.partition(": ")
            reasons[provider][reason] += 1
    for provider, own in reasons.items():
        more = f" (or {count(len(own) - 1, 'other reason')})" if len(own) > 1 else ""
        problems, (usual, _) = count(own.total(), "problem"), own.most_common()[0]
        yield f"{provider} offered nothing for {problems}: {usual}{more}"
