"""This module selects the solutions that go into a consumer's file, and says why others do not."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow.compute as pc

from sweep.core.problem import Problem
from sweep.core.tables import Row
from sweep.core.workload import Timing
from sweep.export.overrides import TITLES, CannotHold, Choice, Origin, OverrideFormat
from sweep.providers import ROCBLAS
from sweep.store.stored import StoredRun


class KeyedEntry(NamedTuple):
    """A KeyedEntry is one of the problems that the consumer looks up by the same key."""

    problem: Problem
    weight_us: float  # its calls, times how long its default takes
    choice: Choice | None  # None where it is to keep its default
    baseline: str


@dataclass
class Selection:
    """A Selection holds the solutions to write, and the problems that were left out and why."""

    choices: list[Choice] = field(default_factory=list)  # within a key, the heaviest first
    others: list[Problem] = field(default_factory=list)  # with a key, and without an entry
    collisions: list[list[KeyedEntry]] = field(default_factory=list)
    left_out: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))
    outdone: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))
    baselines: Counter[str] = field(default_factory=Counter)


def _baseline(rows: list[Row], from_rocblas: bool) -> Row:
    """Returns the row of the library whose default a gain is measured against.

    Where the consumer may default to either library, that is the one that logged the call, or else
    the faster.
    """
    return min(
        rows,
        key=lambda row: (
            not (from_rocblas and row["provider"] == ROCBLAS),
            row["default_time_us"] or float("inf"),
        ),
    )


def _speedup(row: Row, base: Row, winner: Row) -> float:
    """Returns the speedup over the baseline's default: 1 unless a final proved a gain."""
    if row is base:
        return float(row["speedup"])
    same = all(row[name] == winner[name] for name in ("provider", "solution"))
    if same and winner["default_provider"] == base["provider"]:
        return float(winner["speedup"] or 1)
    outruns_a_gain = base["speedup"] > 1 and row["time_us"] <= base["time_us"]
    return float(base["default_time_us"] / row["time_us"]) if outruns_a_gain else 1.0


@dataclass
class _Chooser:
    file_format: OverrideFormat
    origin: Origin
    min_gain: float

    def choose(
        self, problem: Problem, timing: Timing, rows: list[Row], base: Row, winner: Row
    ) -> Choice:
        """Returns the fastest solution that the consumer can load.

        If there is none, raises CannotHold with the reason why the fastest was refused.
        """
        if base["speedup"] is None:
            raise CannotHold(f"{TITLES[base['provider']]} has no usable default to compare with")
        reasons = []
        for row in sorted(rows, key=lambda row: row["time_us"]):
            try:
                self._require_gain(row, _speedup(row, base, winner))
                choice = Choice(
                    problem,
                    library=row["provider"],
                    solution_index=row["solution_index"],
                    time_us=row["time_us"],
                    workspace_bytes=timing.workspace_bytes,
                    rotating_bytes=timing.rotating_bytes or 0,
                )
                self.file_format.require_loadable(choice, self.origin)
            except CannotHold as reason:
                reasons.append(reason)
            else:
                return choice
        raise reasons[0]

    def _require_gain(self, row: Row, speedup: float) -> None:
        if speedup <= 1:
            raise CannotHold("no solution beat the default beyond noise")
        if not row["validated"]:
            raise CannotHold("its solution was not validated; tune without --validate off")
        if speedup < 1 + self.min_gain:
            raise CannotHold(f"its gain is under --min-gain, {100 * self.min_gain:g}%")


def _why_no_solution(file_format: OverrideFormat, winner: Row) -> str:
    if not winner["provider"]:
        return f"it has no winner: {winner['reason']}"
    titles = " or ".join(TITLES[each] for each in file_format.libraries)
    return f"its winner is {winner['provider']}'s, and the run has no solution of {titles} for it"


def select(
    run: StoredRun, file_format: OverrideFormat, origin: Origin, min_gain: float
) -> Selection:
    on_model = pc.field("device") == origin.model
    rows_of: dict[str, list[Row]] = defaultdict(list)
    for row in run.libraries.filter(on_model).to_pylist():
        if row["provider"] in file_format.libraries and row["time_us"]:
            rows_of[row["problem_id"]].append(row)
    winners = {row["problem_id"]: row for row in run.winners.filter(on_model).to_pylist()}

    selection, chooser = Selection(), _Chooser(file_format, origin, min_gain)
    entries: dict[Hashable, list[KeyedEntry]] = defaultdict(list)
    for id, entry in zip(run.problems, run.entries, strict=True):
        problem = entry.problem.for_arch(origin.arch)
        try:
            if id not in winners:
                raise CannotHold("the run has not finished it on this device")
            if not (rows := rows_of[id]):
                raise CannotHold(_why_no_solution(file_format, winners[id]))
            if problem.sparse != "none":
                raise CannotHold("the format has no sparse problems")
            key = file_format.key(problem)
        except CannotHold as reason:
            selection.left_out[str(reason)].append(problem)
            continue
        base = _baseline(rows, from_rocblas=entry.rocblas_share >= 0.5)
        winner, choice = winners[id], None
        try:
            choice = chooser.choose(problem, entry.timing, rows, base, winner)
        except CannotHold as reason:
            selection.left_out[str(reason)].append(problem)
        if winner["provider"] not in (None, *file_format.libraries):
            selection.outdone[winner["provider"]].append(problem)
        weight_us = entry.calls * (base["default_time_us"] or base["time_us"])
        entries[key].append(KeyedEntry(problem, weight_us, choice, base["provider"]))
    for colliding in entries.values():
        colliding.sort(key=lambda each: -each.weight_us)
    for colliding in sorted(entries.values(), key=lambda group: -group[0].weight_us):
        _assign_key(colliding, file_format, selection)
    return selection


def _assign_key(
    colliding: list[KeyedEntry], file_format: OverrideFormat, selection: Selection
) -> None:
    """Gives a key to its heaviest problem, even if that one is best left with its default."""
    heaviest, written = colliding[0], set()
    if len(colliding) > 1 and any(entry.choice for entry in colliding):
        selection.collisions.append(colliding)
    if not heaviest.choice:
        selection.others += [entry.problem for entry in colliding]
    for entry in colliding:
        if not entry.choice:
            continue
        if (solution := (entry.choice.library, entry.choice.solution_index)) in written:
            continue
        if entry is heaviest or (heaviest.choice and file_format.tries_in_turn):
            written.add(solution)
            selection.choices.append(entry.choice)
            selection.baselines[entry.baseline] += 1
        else:
            selection.left_out["a heavier problem has the same key"].append(entry.problem)
