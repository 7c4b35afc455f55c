"""This module compares two runs, device model by device model and problem by problem."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow.compute as pc

from sweep.analysis.compare.conditions import (
    Caveat,
    device_caveats,
    load_caveats,
    pair_models,
    problem_caveats,
    setting_caveats,
)
from sweep.analysis.compare.noise import Change, Time, problem_change, workload_change
from sweep.analysis.gain import faulty_defaults
from sweep.core.errors import InputError, SweepError
from sweep.core.problem import Problem
from sweep.core.trials import BLOCK_STAGES, QUICK_STAGE, VERIFY_STAGE
from sweep.race.statistics import median_interval
from sweep.store.stored import StoredRun

ROLES = {"winner": "", "default": "default_"}  # each with the prefix of its columns

Row = Mapping[str, Any]
Absence = Literal["lost_winner", "new_winner", "no_winner", "only_in_a", "only_in_b"]


class Compared(NamedTuple):
    """Compared is a problem that has a time in both runs."""

    problem_id: str
    problem: Problem
    calls: int
    a_solution: str
    b_solution: str
    change: Change


class Unmatched(NamedTuple):
    """Unmatched is a problem that lacks a winner in one run or both, with the reason."""

    problem_id: str
    problem: Problem
    kind: Absence
    reason: str


class BrokenDefault(NamedTuple):
    """A BrokenDefault is a library's default that worked in A, and is wrong or faults in B."""

    problem_id: str
    problem: Problem
    provider: str
    status: str


class ComparedGroup(NamedTuple):
    """A ComparedGroup holds the changes of either the winners or the defaults."""

    workload: Change
    problems: list[Compared]


@dataclass(frozen=True)
class Pairing:
    """A Pairing compares one device model of run A with one of run B."""

    a_device: str
    b_device: str
    caveats: list[Caveat]
    roles: dict[str, ComparedGroup]  # those in which both runs have a time for some problem
    unmatched: list[Unmatched]
    broken_defaults: list[BrokenDefault]

    @property
    def compared(self) -> int:
        """Counts the problems that both runs tuned, and of which at least A has a winner."""
        won = self.roles["winner"].problems if "winner" in self.roles else ()
        return len(won) + sum(each.kind == "lost_winner" for each in self.unmatched)

    @property
    def problems(self) -> int:
        return self.compared + sum(each.kind != "lost_winner" for each in self.unmatched)

    @property
    def regressed(self) -> set[str]:
        """Holds the ids of the problems that are slower, or lost their winner or their default."""
        compared = (each for role in self.roles.values() for each in role.problems)
        return {
            *(each.problem_id for each in compared if each.change.finding == "regression"),
            *(each.problem_id for each in self.unmatched if each.kind == "lost_winner"),
            *(each.problem_id for each in self.broken_defaults),
        }

    @property
    def regressions(self) -> int:
        """Counts each problem once. A workload that is slower only as a whole counts as one."""
        is_slower = any(role.workload.finding == "regression" for role in self.roles.values())
        return len(self.regressed) or int(is_slower)


@dataclass(frozen=True)
class Comparison:
    """A Comparison holds everything that `sweep compare` found."""

    a: str
    b: str
    threshold: float
    caveats: list[Caveat]
    pairings: list[Pairing]

    @property
    def regressions(self) -> int:
        return sum(pairing.regressions for pairing in self.pairings)

    @property
    def compared(self) -> int:
        return sum(pairing.compared for pairing in self.pairings)

    @property
    def problems(self) -> int:
        """Counts the problems of either run, once for each pair of device models."""
        return sum(pairing.problems for pairing in self.pairings)

    @property
    def is_whole(self) -> bool:
        has_unpaired = any(caveat.kind == "unpaired" for caveat in self.caveats)
        return self.compared == self.problems and not has_unpaired


_DECIDING_STAGES = ("final", QUICK_STAGE, VERIFY_STAGE, *BLOCK_STAGES)


class _Side:
    def __init__(self, run: StoredRun) -> None:
        self.run = run
        self.rows: dict[str, dict[str, Row]] = defaultdict(dict)  # by model, then by problem id
        for row in run.winners.to_pylist():
            self.rows[row["device"]][row["problem_id"]] = row
        if not self.rows:
            raise InputError(run.location, "has finished no problem; resume that run first")
        # The time is part of the key, since a resumed problem may have had several finals.
        names = ["device", "problem_id", "provider", "solution", "time_us", "samples_us"]
        self._samples_us: dict[tuple[Any, ...], list[float]] = {}
        for trials in run.result_batches([*names, "stage"]):
            deciding = trials.filter(pc.field("stage").isin(_DECIDING_STAGES))
            finals = deciding.select(names).to_pydict()
            self._samples_us |= {row[:-1]: row[-1] for row in zip(*finals.values(), strict=True)}

    def time(self, row: Row, prefix: str) -> Time:
        provider, solution, time_us = (row[prefix + n] for n in ("provider", "solution", "time_us"))
        key = row["device"], row["problem_id"], provider, solution, time_us
        low_us, high_us = median_interval(self._samples_us.get(key) or [time_us])
        return Time(time_us, time_us - low_us, high_us - time_us)

    def why_untried(self, model: str, id: str) -> str | None:
        """Returns why the problem was not tuned, or None if it was, with or without success."""
        if row := self.rows[model].get(id):
            return "left out of" if row["left_out"] else None
        return "unfinished in" if id in self.run.problems else "not in"


def _unmatched(a: _Side, b: _Side, model_a: str, model_b: str) -> Iterator[Unmatched]:
    for id, problem in (a.run.problems | b.run.problems).items():
        untried_a, untried_b = a.why_untried(model_a, id), b.why_untried(model_b, id)
        if untried_a and untried_b:
            yield Unmatched(id, problem, "no_winner", f"{untried_a} A, and {untried_b} B")
        elif untried_a:
            yield Unmatched(id, problem, "only_in_b", f"{untried_a} A")
        elif untried_b:
            yield Unmatched(id, problem, "only_in_a", f"{untried_b} B")
        else:
            old, new = a.rows[model_a][id], b.rows[model_b][id]
            if not new["solution"]:
                kind: Absence = "lost_winner" if old["solution"] else "no_winner"
                yield Unmatched(id, problem, kind, f"in B: {new['reason']}")
            elif not old["solution"]:
                yield Unmatched(id, problem, "new_winner", f"in A: {old['reason']}")


def _broken_defaults(a: _Side, b: _Side, model_a: str, model_b: str) -> Iterator[BrokenDefault]:
    def rows(side: _Side, model: str) -> list[dict[str, Any]]:
        own = pc.field("device") == model
        return [
            *side.run.winners.filter(own).to_pylist(),
            *side.run.libraries.filter(own).to_pylist(),
        ]

    worked = {
        (r["problem_id"], r["default_provider"]) for r in rows(a, model_a) if r["default_time_us"]
    }
    for row in faulty_defaults(rows(b, model_b)):
        id, provider = row["problem_id"], row["default_provider"]
        if (id, provider) in worked:
            yield BrokenDefault(id, b.run.problems[id], provider, row["default_failure"])


def _role(
    a: _Side, b: _Side, rows: list[tuple[Row, Row]], prefix: str, threshold: float, among: int
) -> ComparedGroup | None:
    timed, problems = [], []
    for old, new in rows:
        if old[f"{prefix}time_us"] and new[f"{prefix}time_us"]:
            id, calls = new["problem_id"], new["calls"]
            a_time, b_time = a.time(old, prefix), b.time(new, prefix)
            a_solution, b_solution = old[f"{prefix}solution"], new[f"{prefix}solution"]
            change = problem_change(a_time, b_time, threshold, among)
            timed.append((calls, a_time, b_time))
            problems.append(Compared(id, b.run.problems[id], calls, a_solution, b_solution, change))
    return ComparedGroup(workload_change(timed, threshold), problems) if timed else None


def _won_in_both(in_a: Mapping[str, Row], in_b: Mapping[str, Row]) -> list[tuple[Row, Row]]:
    both = [(old, in_b[id]) for id, old in in_a.items() if id in in_b]
    return [(old, new) for old, new in both if old["solution"] and new["solution"]]


def compare(run_a: StoredRun, run_b: StoredRun, threshold: float) -> Comparison:
    """Compares run B with run A, the baseline. Raises SweepError if nothing can be compared."""
    a, b = _Side(run_a), _Side(run_b)
    if not (pairs := pair_models(list(a.rows), list(b.rows))):
        raise SweepError(
            f"{run_a.location} has {', '.join(a.rows)} and {run_b.location} has "
            f"{', '.join(b.rows)}, so it is unclear what to compare; tune one model per run"
        )
    won = {pair: _won_in_both(a.rows[pair[0]], b.rows[pair[1]]) for pair in pairs}
    among = sum(map(len, won.values()))
    pairings = []
    for (model_a, model_b), rows in won.items():
        caveats = [
            *device_caveats(run_a, run_b, model_a, model_b),
            *load_caveats(rows),
            *problem_caveats(run_a, run_b, [new["problem_id"] for _, new in rows]),
        ]
        roles = {
            name: role
            for name, prefix in ROLES.items()
            if (role := _role(a, b, rows, prefix, threshold, among))
        }
        unmatched = list(_unmatched(a, b, model_a, model_b))
        broken = list(_broken_defaults(a, b, model_a, model_b))
        pairings.append(Pairing(model_a, model_b, caveats, roles, unmatched, broken))
    if not among and not any(pairing.regressions for pairing in pairings):
        raise SweepError(
            f"no problem has a winner in both {run_a.location} and {run_b.location}; "
            "compare two runs of one workload, and resume any that is unfinished"
        )
    caveats = list(setting_caveats(run_a, run_b))
    for name, side, paired in zip("AB", (a, b), zip(*pairs, strict=True), strict=True):
        caveats += [
            Caveat("unpaired", f"only {name} has results for {model}, which are not compared")
            for model in side.run.manifest["devices"]
            if model not in paired
        ]
    return Comparison(run_a.location, run_b.location, threshold, caveats, pairings)
