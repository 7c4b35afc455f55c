"""This module selects the rows that go into a consumer's file, and says why others do not."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow.compute as pc

from sweep.core.problem import Problem
from sweep.core.tables import Row
from sweep.core.trials import ProblemResult
from sweep.core.weights import default_times_us
from sweep.exporters.choosing import Captured, Chooser, ChosenRow
from sweep.exporters.overrides import CannotHold
from sweep.store.stored import StoredRun

_UNCHECKED = (
    "it shares its key with a problem on which no solution of the others was checked; "
    "run the sweep's command again, with time to spare"
)


class SharedKey(NamedTuple):
    """A SharedKey is a key that several problems have, and what became of it."""

    group: list[Captured]  # the heaviest first
    row: ChosenRow | None
    refusals: list[str]


@dataclass
class Selection:
    """A Selection holds the rows to write, and the problems that were left out and why."""

    default_us: Mapping[str, float]  # by id, for every problem of the run; measured or estimated
    calls: Mapping[str, int]
    rows: list[ChosenRow] = field(default_factory=list)  # the heaviest first
    others: list[Problem] = field(default_factory=list)  # with a key, and without a row
    shared: list[SharedKey] = field(default_factory=list)
    left_out: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))
    outdone: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))

    def weight_us(self, id: str) -> float:
        return self.calls[id] * self.default_us[id]

    def totals_us(self) -> tuple[float, float]:
        """Returns the time of all the workload's calls, without the rows and with them."""
        gains = {e.captured.id: e.speedup.value for row in self.rows for e in row.effects}
        before_us = sum(map(self.weight_us, self.calls))
        return before_us, sum(self.weight_us(id) / gains.get(id, 1) for id in self.calls)


def _captured(run: StoredRun, chooser: Chooser) -> list[Captured]:
    on_model = pc.field("device") == chooser.origin.model
    rows_of: dict[str, list[Row]] = defaultdict(list)
    for row in run.libraries.filter(on_model).to_pylist():
        if row["provider"] in chooser.file_format.libraries and row["time_us"]:
            rows_of[row["problem_id"]].append(row)
    winners = {row["problem_id"]: row for row in run.winners.filter(on_model).to_pylist()}
    arch = chooser.origin.arch
    return [
        Captured(id, replace(e, problem=e.problem.for_arch(arch)), winners.get(id), rows_of[id])
        for id, e in zip(run.problems, run.entries, strict=True)
    ]


def _default_times_us(problems: list[Captured]) -> dict[str, float]:
    rows = ((each, each.baseline() if each.rows else each.winner) for each in problems)
    measured_us = {
        each.entry.problem.id: time_us
        for each, row in rows
        if row and (time_us := row["default_time_us"] or row["time_us"])
    }
    times_us = default_times_us([each.entry for each in problems], measured_us)
    return {each.id: time_us for each, time_us in zip(problems, times_us, strict=True)}


def select(run: StoredRun, chooser: Chooser) -> Selection:
    problems, file_format = _captured(run, chooser), chooser.file_format
    selection = Selection(_default_times_us(problems), {p.id: p.entry.calls for p in problems})
    groups: dict[Hashable, list[Captured]] = defaultdict(list)
    for captured in sorted(problems, key=lambda each: -selection.weight_us(each.id)):
        problem, winner = captured.entry.problem, captured.winner
        try:
            if not problem.operation.has_override_key:
                raise CannotHold(f"the format has no {problem.operation.name} problems")
            for key in file_format.keys(captured.entry):
                groups[key].append(captured)
        except CannotHold as reason:
            selection.left_out[str(reason)].append(problem)
            continue
        if captured.rows and winner and winner["provider"] not in (None, *file_format.libraries):
            selection.outdone[winner["provider"]].append(problem)
    for key, group in groups.items():
        if row := _choose(key, group, run, chooser, selection):
            selection.rows.append(row)
        else:
            selection.others += [each.entry.problem for each in group]
    return selection


def _choose(
    key: Hashable, group: list[Captured], run: StoredRun, chooser: Chooser, selection: Selection
) -> ChosenRow | None:
    if len(group) > 1:
        outcomes = run.outcomes.get(chooser.origin.model, {})
        results = [(each, outcomes.get(each.id)) for each in group]
        checked = [(c, r) for c, r in results if isinstance(r, ProblemResult) and r.sibling_trials]
        if len(checked) == len(group):
            selection.shared.append(SharedKey(group, *chooser.together(key, checked)))
            return selection.shared[-1].row
    for captured in group:
        try:
            row = chooser.alone(key, captured)
            if len(group) == 1:
                return row
            raise CannotHold(_UNCHECKED)
        except CannotHold as reason:
            selection.left_out[str(reason)].append(captured.entry.problem)
    return None
