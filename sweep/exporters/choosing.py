"""This module chooses the row for one key of a deployed file, or says why it gets none."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sweep.core.tables import Row
from sweep.core.trials import FAULTS, ProblemResult, Trial, solution_key, split_key
from sweep.core.units import MIB, format_bytes
from sweep.core.workload import Entry
from sweep.exporters.overrides import TITLES, CannotHold, Choice, Origin, RowRules
from sweep.providers import HIPBLASLT, ROCBLAS
from sweep.race.statistics import Speedup, speedup

_NO_GAIN = "no solution beat the default beyond noise"
_UNVERIFIED = "its gain was not verified; run the sweep's command again, with time to spare"
_UNCHANGED = Speedup(1, 1, 1, 1)


class Captured(NamedTuple):
    """Captured is one of the problems that a key's row would be used for."""

    id: str
    entry: Entry  # with its problem in the device's own fp8
    winner: Row | None  # None while it is unfinished
    rows: list[Row]  # the best of each library that the consumer can load

    def baseline(self) -> Row:
        """Returns the row of the library whose default a gain is measured against.

        Where the consumer may use either, that is the one that is called, or else the faster.
        """
        return min(self.rows, key=lambda row: self.rank(row["provider"], row["default_time_us"]))

    def rank(self, library: str, default_us: float | None) -> tuple[bool, float]:
        is_called = library == ROCBLAS and self.entry.rocblas_share >= 0.5
        return not is_called, default_us or float("inf")


class Effect(NamedTuple):
    """An Effect is what a row does for one problem."""

    captured: Captured
    library: str  # of the default that it replaces
    time_us: float
    speedup: Speedup = _UNCHANGED
    default_failure: str | None = None


class ChosenRow(NamedTuple):
    """A ChosenRow is a key's solution, with its effect on each problem that has the key."""

    choice: Choice
    effects: list[Effect]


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
class Chooser:
    """A Chooser applies the rules for a row. `alone` raises CannotHold if none qualifies."""

    file_format: RowRules
    origin: Origin
    min_gain: float

    def alone(self, key: Hashable, captured: Captured) -> ChosenRow:
        """Chooses for a problem that has its key to itself: the fastest that can be loaded."""
        winner = self._winner(captured)
        base = captured.baseline()
        failure = base["default_failure"] if base["default_failure"] in FAULTS else None
        if base["speedup"] is None and not failure:
            raise CannotHold(f"{TITLES[base['provider']]} has no usable default to compare with")
        reasons = []
        for row in sorted(captured.rows, key=lambda row: row["time_us"]):
            gain = 1.0 if failure else _speedup(row, base, winner)
            try:
                if gain <= 1 and not failure:
                    raise CannotHold(_NO_GAIN)
                if not row["validated"]:
                    raise CannotHold("its solution was not validated; tune without --validate off")
                if self.file_format.needs_verified_gain and not (failure or winner["verified"]):
                    raise CannotHold(_UNVERIFIED)
                if not failure:
                    self._require_gain(gain)
                choice = self._choice(
                    key,
                    captured.entry,
                    solution_key(row["provider"], row["solution"]),
                    row["solution_index"],
                    row["time_us"],
                    row["workspace_bytes"],
                )
            except CannotHold as reason:
                reasons.append(reason)
                continue
            measured = Speedup(gain, gain, gain, gain)
            effect = Effect(captured, base["provider"], row["time_us"], measured, failure)
            return ChosenRow(choice, [effect])
        raise reasons[0]

    def together(
        self, key: Hashable, group: Sequence[tuple[Captured, ProblemResult]]
    ) -> tuple[ChosenRow | None, list[str]]:
        """Chooses the solution that is right for all of a key's problems, and best for their calls.

        Also returns a line about each other solution that failed on one of them.
        """
        solutions = [
            trial.key
            for _, result in group
            for trial in result.sibling_trials
            if split_key(trial.key)[0] in self.file_format.libraries
        ]
        rows, refusals = [], []
        for solution in dict.fromkeys(solutions):
            try:
                rows.append(self._shared_row(key, solution, group))
            except CannotHold as reason:
                refusals += [str(reason)] if str(reason) != _NO_GAIN else []
        return min(rows, key=lambda row: _total_us(row.effects), default=None), refusals

    def _shared_row(
        self, key: Hashable, solution: str, group: Sequence[tuple[Captured, ProblemResult]]
    ) -> ChosenRow:
        library, name = split_key(solution)
        trials = [{t.key: t for t in result.sibling_trials}.get(solution) for _, result in group]
        index = next((t.solution_index for t in trials if t and t.solution_index is not None), name)
        label = f"{TITLES[library]}'s {index}"
        effects, choices = [], []
        for (captured, result), trial in zip(group, trials, strict=True):
            if not trial:
                raise CannotHold(_NO_GAIN)  # it is merely some problem's default
            if trial.status != "ok":
                verb = {"wrong": "is wrong", "unsupported": "cannot run"}.get(trial.status, "fails")
                raise CannotHold(f"{label} {verb} for {captured.entry.problem}: {trial.reason}")
            effects.append(self._effect(captured, result, trial))
        is_fix = any(effect.default_failure for effect in effects)
        if not is_fix and _total_us(effects, lambda gain: gain.low) <= _total_us(effects):
            raise CannotHold(_NO_GAIN)
        try:
            if not is_fix:
                self._require_gain(_total_us(effects, lambda gain: gain.value) / _total_us(effects))
            for (captured, _), trial in zip(group, filter(None, trials), strict=True):
                choices.append(
                    self._choice(
                        key,
                        captured.entry,
                        solution,
                        trial.solution_index,
                        trial.time_us,
                        trial.workspace_bytes,
                    )
                )
        except CannotHold as reason:
            raise CannotHold(f"{label} is left out, since {reason}") from None
        need = max(choice.workspace_bytes for choice in choices)
        return ChosenRow(choices[0]._replace(workspace_bytes=need), effects)

    def _effect(self, captured: Captured, result: ProblemResult, trial: Trial) -> Effect:
        defaults = [
            each
            for each in result.sibling_trials
            if each.key in result.sibling_defaults
            and split_key(each.key)[0] in self.file_format.libraries
        ]
        if not defaults:
            return Effect(captured, split_key(trial.key)[0], trial.time_us)
        default = min(
            defaults,
            key=lambda each: captured.rank(
                split_key(each.key)[0], each.time_us if each.samples_us else None
            ),
        )
        effect = Effect(captured, split_key(default.key)[0], trial.time_us)
        if default.status == "ok":
            return effect._replace(speedup=speedup(default, trial))
        return effect._replace(default_failure=default.status if default.status in FAULTS else None)

    def _winner(self, captured: Captured) -> Row:
        if not (winner := captured.winner):
            raise CannotHold("the run has not finished it on this device")
        if captured.rows:
            return winner
        if not winner["provider"]:
            raise CannotHold(f"it has no winner: {winner['reason']}")
        titles = " or ".join(TITLES[each] for each in self.file_format.libraries)
        raise CannotHold(
            f"its winner is {winner['provider']}'s, and the run has no solution of {titles} for it"
        )

    def _require_gain(self, gain: float) -> None:
        if gain < 1 + self.min_gain:
            raise CannotHold(f"its gain is under --min-gain, {100 * self.min_gain:g}%")

    def _choice(
        self,
        key: Hashable,
        entry: Entry,
        solution: str,
        index: int | None,
        time_us: float,
        need: int | None,
    ) -> Choice:
        library, name = split_key(solution)
        need_bytes = entry.timing.workspace_bytes if need is None else need
        choice = Choice(entry, key, library, name, index or 0, time_us, need_bytes)
        if library == HIPBLASLT and choice.solution_index < 0:
            raise CannotHold("its winner is one of rocRoller's kernels, which no file can name")
        self.file_format.require_loadable(choice, self.origin)
        limit = self.file_format.workspace_bytes
        if library == HIPBLASLT and limit is not None and choice.workspace_bytes > limit:
            raise CannotHold(
                f"its solution {'may need' if need is None else 'needs'} more than the "
                f"{format_bytes(limit + 1)} of workspace that it would get, and "
                f"{self.file_format.beyond_workspace}; tune with --workspace-mib {limit // MIB}, "
                "or give the application more and export with that --workspace-mib"
            )
        return choice


def _total_us(effects: Sequence[Effect], factor: Callable[[Speedup], float] = lambda _: 1) -> float:
    """Returns the time of all calls with the row. Times a speedup, that is the time without it."""
    return sum(each.captured.entry.calls * each.time_us * factor(each.speedup) for each in effects)
