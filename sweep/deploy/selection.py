"""Which of a run's solutions go into a consumer's file, and why the others do not."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow.compute as pc

from sweep.deploy.consumer import TITLES, CannotHold, Choice, Consumer, Origin
from sweep.providers import ROCBLAS
from sweep.store.stored import StoredRun
from sweep.workload.problem import Problem

Row = Mapping[str, Any]


class Claim(NamedTuple):
    """A problem's call on its key."""

    problem: Problem
    weight_us: float  # its calls, times how long its default takes
    choice: Choice | None  # None where it is to keep its default
    baseline: str


@dataclass
class Selection:
    choices: list[Choice] = field(default_factory=list)  # a key's heaviest first
    others: list[Problem] = field(default_factory=list)  # with a key, and without an entry
    collisions: list[list[Claim]] = field(default_factory=list)
    left_out: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))
    outdone: dict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))
    baselines: Counter[str] = field(default_factory=Counter)


def _baseline(rows: list[Row], from_rocblas: bool) -> Row:
    """Where the consumer may default to either library: the logged one, or else the faster."""
    return min(
        rows,
        key=lambda row: (
            not (from_rocblas and row["provider"] == ROCBLAS),
            row["default_time_us"] or float("inf"),
        ),
    )


def _speedup(row: Row, base: Row, winner: Row) -> float:
    """Over the baseline's default. It is 1 unless a final showed the gain beyond noise."""
    if row is base:
        return float(row["speedup"])
    same = all(row[name] == winner[name] for name in ("provider", "solution"))
    if same and winner["default_provider"] == base["provider"]:
        return float(winner["speedup"] or 1)
    outruns_a_gain = base["speedup"] > 1 and row["time_us"] <= base["time_us"]
    return float(base["default_time_us"] / row["time_us"]) if outruns_a_gain else 1.0


@dataclass
class _Chooser:
    consumer: Consumer
    origin: Origin
    min_gain: float

    def choose(
        self, problem: Problem, timing: Row, rows: list[Row], base: Row, winner: Row
    ) -> Choice:
        """The fastest that the consumer can load. Raises CannotHold with the fastest's reason."""
        if base["speedup"] is None:
            raise CannotHold(f"{TITLES[base['provider']]} has no usable default to compare with")
        reasons = []
        for row in sorted(rows, key=lambda row: row["time_us"]):
            try:
                self._require_gain(row, _speedup(row, base, winner))
                choice = Choice(
                    *(problem, row["provider"], row["solution_index"], row["time_us"]),
                    *(timing["workspace_bytes"], timing["rotating_bytes"] or 0),
                )
                self.consumer.require_loadable(choice, self.origin)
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


def _absence(consumer: Consumer, winner: Row) -> str:
    if not winner["provider"]:
        return f"it has no winner: {winner['reason']}"
    titles = " or ".join(TITLES[each] for each in consumer.libraries)
    return f"its winner is {winner['provider']}'s, and the run has no solution of {titles} for it"


def select(run: StoredRun, consumer: Consumer, origin: Origin, min_gain: float) -> Selection:
    on_model = pc.field("device") == origin.model
    rows_of: dict[str, list[Row]] = defaultdict(list)
    for row in run.libraries.filter(on_model).to_pylist():
        if row["provider"] in consumer.libraries and row["time_us"]:
            rows_of[row["problem_id"]].append(row)
    winners = {row["problem_id"]: row for row in run.winners.filter(on_model).to_pylist()}

    selection, chooser = Selection(), _Chooser(consumer, origin, min_gain)
    claims: dict[Hashable, list[Claim]] = defaultdict(list)
    for id, filed in run.problems.items():
        problem, stored = filed.for_arch(origin.arch), run.manifest["problems"][id]
        try:
            if id not in winners:
                raise CannotHold("the run has not finished it on this device")
            if not (rows := rows_of[id]):
                raise CannotHold(_absence(consumer, winners[id]))
            if problem.sparse != "none":
                raise CannotHold("the format has no sparse problems")
            key = consumer.key(problem)
        except CannotHold as reason:
            selection.left_out[str(reason)].append(problem)
            continue
        base, winner, choice = _baseline(rows, "from_rocblas" in stored), winners[id], None
        try:
            choice = chooser.choose(problem, stored["timing"], rows, base, winner)
        except CannotHold as reason:
            selection.left_out[str(reason)].append(problem)
        if winner["provider"] not in (None, *consumer.libraries):
            selection.outdone[winner["provider"]].append(problem)
        weight_us = stored["calls"] * (base["default_time_us"] or base["time_us"])
        claims[key].append(Claim(problem, weight_us, choice, base["provider"]))
    for rivals in claims.values():
        rivals.sort(key=lambda claim: -claim.weight_us)
    for rivals in sorted(claims.values(), key=lambda rivals: -rivals[0].weight_us):
        _settle(rivals, consumer, selection)
    return selection


def _settle(rivals: list[Claim], consumer: Consumer, selection: Selection) -> None:
    """A key goes to its heaviest problem, even if that one is best left with its default."""
    heaviest, written = rivals[0], set()
    if len(rivals) > 1 and any(claim.choice for claim in rivals):
        selection.collisions.append(rivals)
    if not heaviest.choice:
        selection.others += [claim.problem for claim in rivals]
    for claim in rivals:
        if (
            not claim.choice
            or (solution := (claim.choice.library, claim.choice.solution_index)) in written
        ):
            continue
        if claim is heaviest or (heaviest.choice and consumer.tries_in_turn):
            written.add(solution)
            selection.choices.append(claim.choice)
            selection.baselines[claim.baseline] += 1
        else:
            selection.left_out["a heavier problem has the same key"].append(claim.problem)
