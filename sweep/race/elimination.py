"""This module decides which solutions a race times next, and which it eliminates.

The decision is a pure function of the trials so far, so a race can change GPUs and resume.
"""

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sweep.core.options import Settings
from sweep.core.trials import QUICK_STAGE, Trial
from sweep.core.workload import Timing
from sweep.race.groups import Group, Grouping
from sweep.race.ties import NEAR_TIE, preferred

# A launch this long is an average in itself, so screening alone chooses the challenger.
_SELF_AVERAGING_US = 1e6
# Guesses, until they are measured: the host's time for a launch, and a check's cost in launches.
_HOST_S_PER_LAUNCH, CHECK_LAUNCHES = 2e-5, 3


class Stage(NamedTuple):
    """A Stage is one step of a race: which solutions enter it, and how long each is timed.

    Entrants lie `within` this factor of the previous leader, but number from `least` to `most`.
    """

    name: str
    within: float
    least: int
    most: int
    burst_us: float  # launches are timed together until they last this long...
    most_launches: int  # ...or number this many, since the host pays for each
    least_rounds: int
    most_rounds: int
    budget_us: float = 250_000  # rounds beyond the least are added only within this

    def launches(self, time_us: float) -> int:
        return min(math.ceil(self.burst_us / time_us), self.most_launches)

    def rounds(self, round_us: float) -> int:
        return min(max(int(self.budget_us / round_us), self.least_rounds), self.most_rounds)

    def effort(self, times_us: Sequence[float]) -> tuple[int, int]:
        """Returns launches per sample and rounds, for entrants that take these times."""
        launches = self.launches(min(times_us))
        return launches, self.rounds(launches * sum(times_us))


_HEAT = Stage("heat", 1.3, 8, 192, 100, 4, 2, 2)
_SEMIFINAL = Stage("semifinal", 1.1, 4, 40, 400, 16, 3, 3)
_PLAYOFF = Stage("playoff", 1.03, 2, 8, 1000, 32, 3, 7)
# Twelve is the fewest rounds at which the interval survives one disturbed round.
FINAL = Stage("final", 1, 1, 1, 1000, 32, 12, 21, 150_000)
QUICK_FINAL = Stage(QUICK_STAGE, 1, 1, 1, 200, 16, 12, 12)
_TURNS_PER_BASELINE = 4


@dataclass(frozen=True)
class StageBatch:
    """A StageBatch names the solutions that still have to be timed in a stage, and says how."""

    stage: str
    keys: tuple[str, ...]
    cold: int = 0
    launches: int = 1
    rounds: int = 1
    validates: bool = False
    expected_us: float | None = None  # per launch; unknown for solutions never timed

    @property
    def key_s(self) -> float:
        """Returns the device's time for one solution, or 0 where that is not known."""
        return (self.expected_us or 0) * (self.rounds * self.launches + 1) / 1e6


class Finalists(NamedTuple):
    """Finalists are the keys that one group sends to the final. Any may be missing.

    The challenger is the group's best solution other than its default.
    """

    challenger: str | None
    default: str | None
    warm_keys: tuple[str, ...] = ()  # warm starts that have only been screened


class Final(NamedTuple):
    """A Final is a race's last step, which times all challengers and defaults in turns."""

    by_group: dict[Group, Finalists]
    entrants: tuple[Trial, ...]  # their latest trials; none if nothing is left that can win


class CostEstimate(NamedTuple):
    """A CostEstimate says what one problem's default costs, on the device and on the wall clock."""

    launch_us: float
    launch_s: float
    check_s: float
    relative_times: tuple[float, ...] = ()  # the leading candidates' times over the default's

    @classmethod
    def guess(cls, time_us: float) -> "CostEstimate":
        launch_s = max(time_us / 1e6, _HOST_S_PER_LAUNCH)
        return cls(time_us, launch_s, CHECK_LAUNCHES * launch_s)

    def stage_s(self, stage: Stage, count: int) -> float:
        """Returns a stage's wall time, for the default and `count` other solutions."""
        times = self.relative_times[:count] or (1,)
        launches = stage.launches(self.launch_us * min(times[0], 1))
        defaults_per_round = launches * (count * sum(times) / len(times) + 1)
        rounds = stage.rounds(defaults_per_round * self.launch_us)
        defaults_per_round += launches * (count // _TURNS_PER_BASELINE)
        return rounds * defaults_per_round * self.launch_s + (count + 1) * self.check_s


class TimeAllowance(NamedTuple):
    """A TimeAllowance is the time that a budget leaves for racing between screening and final."""

    seconds: float
    cost: CostEstimate
    final_deadline_s: float = math.inf  # from now until the final must begin, ready or not


class TrialIndex:
    """A TrialIndex looks up one problem's trials by stage and key, and ranks each stage."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.failed: dict[str, Trial] = {}
        self._by_stage: dict[str, dict[str, Trial]] = {}
        self._rankings: dict[str, list[tuple[float, str]]] = {}
        self.record(trials)

    def record(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if trial.status == "ok":
                self._by_stage.setdefault(trial.stage, {})[trial.key] = trial
                self._rankings.pop(trial.stage, None)
            else:
                self.failed[trial.key] = trial

    def of(self, stage: str) -> dict[str, Trial]:
        return self._by_stage.get(stage, {})

    def ranking(self, stage: str) -> list[tuple[float, str]]:
        """Returns a stage's scores and keys, the fastest first.

        Dividing each time by its baseline cancels a slower GPU, or clocks that drifted.
        """
        if stage not in self._rankings:
            trials = self.of(stage).values()
            comparable = all(trial.baseline_us for trial in trials)
            self._rankings[stage] = sorted(
                (trial.relative_time if comparable else trial.time_us, trial.key)
                for trial in trials
            )
        return self._rankings[stage]

    def latest_times(self, stages: Sequence[str]) -> dict[str, float]:
        """Returns each working solution's relative time in the last of these stages it ran in."""
        trials = {key: trial for stage in stages for key, trial in self.of(stage).items()}
        return {key: trial.relative_time for key, trial in trials.items() if key not in self.failed}

    @property
    def tried(self) -> set[str]:
        return set(self.failed).union(*self._by_stage.values())


def screening(settings: Settings, timing: Timing) -> StageBatch:
    """Returns an empty batch of the first stage, which every tried solution goes through."""
    validates = settings.validate == "all"
    if settings.protocol == "fixed":
        return StageBatch("fixed", (), timing.cold, timing.hot, validates=validates)
    return StageBatch("screen", (), validates=validates)


def racing_stages(settings: Settings) -> list[Stage]:
    """Returns the stages between screening and the final."""
    return [_PLAYOFF] if settings.protocol == "fixed" else [_HEAT, _SEMIFINAL, _PLAYOFF]


def _fitted(
    stages: Sequence[Stage], allowance: TimeAllowance, screened: int, warm_starts: int
) -> list[Stage]:
    """Shrinks the stages to fit the allowance. The last matters most, so it is served first."""
    fitted, left_s = [], allowance.seconds
    for position, stage in reversed(list(enumerate(stages))):
        share_s = left_s / 2 if position else left_s
        sizes = range(2, min(stage.most, max(screened, 2)) + 1)
        affordable = [n for n in sizes if allowance.cost.stage_s(stage, n + warm_starts) <= share_s]
        if most := max(affordable, default=0):
            fitted.append(stage._replace(most=most))
            left_s -= allowance.cost.stage_s(stage, most + warm_starts)
    return fitted[::-1]


def _leader(candidates: list[tuple[float, str]], workspace_bytes: Callable[[str], int]) -> str:
    equals = candidates[: bisect(candidates, (candidates[0][0] * NEAR_TIE, ""))]
    return preferred([key for _, key in equals], workspace_bytes)


def _promoted(ranked: list[tuple[float, str]], default: str | None, stage: Stage) -> list[str]:
    candidates = [scored for scored in ranked if scored[1] != default][: stage.most]
    close = sum(score <= ranked[0][0] * stage.within for score, _ in candidates)
    return [key for _, key in candidates[: max(close, stage.least)]]


def _final(
    rankings: dict[Group, list[tuple[float, str]]],
    done: dict[str, Trial],
    warm_keys: Sequence[str],
    workspace_bytes: Callable[[str], int],
) -> Final:
    by_group: dict[Group, Finalists] = {}
    for group, ranked in rankings.items():
        keys = {key for _, key in ranked}
        candidates = [scored for scored in ranked if scored[1] != group.default]
        # A near tie must not give a library another best than the one that wins overall.
        chosen = (each.challenger for each in by_group.values())
        challenger = next((key for key in chosen if key in keys and key != group.default), None)
        if candidates and not challenger:
            challenger = _leader(candidates, workspace_bytes)
        default = group.default if group.default in keys else None
        others = tuple(key for key in warm_keys if key in keys and key not in (challenger, default))
        by_group[group] = Finalists(challenger, default, others)
    entered = (
        key
        for each in by_group.values()
        for key in (each.challenger, each.default, *each.warm_keys)
        if key
    )
    return Final(by_group, tuple(done[key] for key in dict.fromkeys(entered)))


def next_step(
    keys: Sequence[str],
    grouping: Grouping,
    trial_index: TrialIndex,
    settings: Settings,
    timing: Timing,
    allowance: TimeAllowance | None = None,
    hurry: bool = False,
    workspace_bytes: Callable[[str], int] = lambda key: 0,
) -> StageBatch | Final:
    """Returns the earliest stage's missing trials or, when none is missing, the final.

    With `hurry`, the final takes the place of any unfinished stage after screening.

    Every stage after the first validates its entrants, which are chosen anew without those that
    failed. A solution therefore eliminates another only once it has passed.

    Groups share the stages and the baseline, and a solution goes on if any of its groups promotes
    it. Warm starts always enter the step after screening, even if that is the final.
    """
    field = [key for key in keys if key not in trial_index.failed]
    if not any(map(grouping.overall.holds, field)):
        return Final({}, ())
    batch, stages = screening(settings, timing), racing_stages(settings)
    warm_keys = grouping.warm_keys
    if allowance:
        per_part = allowance._replace(seconds=allowance.seconds / len(grouping.parts))
        stages = _fitted(stages, per_part, len(keys), len(warm_keys))

    final = None
    while True:
        done, entered = trial_index.of(batch.stage), set(field)
        if not entered <= done.keys():
            missing = tuple(key for key in field if key not in done)
            return final if hurry and final else replace(batch, keys=missing)
        ranked = [scored for scored in trial_index.ranking(batch.stage) if scored[1] in entered]
        rankings = {g: [each for each in ranked if g.holds(each[1])] for g in grouping.groups}
        final = _final(rankings, done, warm_keys, workspace_bytes)
        contested = any(finalists.challenger for finalists in final.by_group.values())
        if not (stages and contested) or done[ranked[0][1]].time_us > _SELF_AVERAGING_US:
            return final

        stage = stages.pop(0)
        promoted = [key for g, own in rankings.items() for key in _promoted(own, g.default, stage)]
        promoted += [*warm_keys, *(each.default for each in grouping.groups if each.default)]
        entrants, warm_keys = [done[key] for key in dict.fromkeys(promoted) if key in entered], ()
        field = [trial.key for trial in entrants]
        launches = stage.launches(done[ranked[0][1]].time_us)
        round_us = launches * sum(trial.time_us for trial in entrants)
        batch = StageBatch(
            stage.name,
            keys=(),
            launches=launches,
            rounds=stage.rounds(round_us),
            validates=not all(trial.validated for trial in entrants),
            expected_us=round_us / launches / len(entrants),
        )
