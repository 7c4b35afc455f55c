"""Who runs next. A pure function of the trials so far, so a race can change GPUs and resume."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sweep.settings import Settings
from sweep.trials import Trial
from sweep.workload.workload import Timing

# Rivals this close count as equal, and the first by name goes on, so that reruns agree.
_NEAR_TIE = 1.003


class _Stage(NamedTuple):
    """Entrants lie `within` this factor of the previous leader, but number `least` to `most`."""

    name: str
    within: float
    least: int
    most: int
    burst_us: float  # launches are timed together until they last this long...
    most_launches: int  # ...or number this many, since the host pays for each
    least_rounds: int
    most_rounds: int


_HEAT = _Stage("heat", 1.3, 8, 192, 100, 4, 2, 2)
_SEMIFINAL = _Stage("semifinal", 1.1, 4, 40, 400, 16, 3, 3)
_PLAYOFF = _Stage("playoff", 1.03, 2, 8, 1000, 32, 3, 7)
_STAGE_BUDGET_US = 250_000  # rounds beyond the least are added only within this


@dataclass(frozen=True)
class Heat:
    """Solutions that still have to be timed in a stage, and how."""

    stage: str
    keys: tuple[str, ...]
    cold: int = 0
    launches: int = 1
    rounds: int = 1
    validates: bool = False
    expected_us: float | None = None  # per launch; unknown for solutions never timed


class Final(NamedTuple):
    """The race is over: time the best rival against the default. Either may be missing."""

    challenger: Trial | None
    default: Trial | None


class Standings:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.failed: dict[str, Trial] = {}
        self._by_stage: dict[str, dict[str, Trial]] = {}
        self.record(trials)

    def record(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if trial.status == "ok":
                self._by_stage.setdefault(trial.stage, {})[trial.key] = trial
            else:
                self.failed[trial.key] = trial

    def of(self, stage: str) -> dict[str, Trial]:
        return self._by_stage.get(stage, {})

    @property
    def tried(self) -> set[str]:
        return set(self.failed).union(*self._by_stage.values())


def _ranked(trials: Sequence[Trial]) -> list[tuple[float, Trial]]:
    """Fastest first. Dividing by the yardstick cancels a slower GPU, or clocks that drifted."""
    comparable = all(trial.yardstick_us for trial in trials)
    scores = [(t.time_us / (t.yardstick_us or 1) if comparable else t.time_us, t) for t in trials]
    return sorted(scores, key=lambda scored: (scored[0], scored[1].key))


def next_step(
    keys: Sequence[str],
    default: str | None,
    standings: Standings,
    settings: Settings,
    timing: Timing,
) -> Heat | Final:
    """The earliest stage that lacks a trial.

    Every stage after the first validates its entrants, and each field is drawn up anew without
    those that failed. A solution therefore eliminates another only once it has passed.
    """
    field = [key for key in keys if key not in standings.failed]
    validates = settings.validate == "all"
    if settings.protocol == "fixed":
        heat = Heat("fixed", (), timing.cold, timing.hot, validates=validates)
        stages = [_PLAYOFF]
    else:
        heat = Heat("screen", (), validates=validates)
        stages = [_HEAT, _SEMIFINAL, _PLAYOFF]

    while True:
        done = standings.of(heat.stage)
        if missing := tuple(key for key in field if key not in done):
            return replace(heat, keys=missing)
        ranked = _ranked([done[key] for key in field])
        rivals = [(score, trial) for score, trial in ranked if trial.key != default]
        default_trial = done[default] if default and default in field else None
        if not stages or not rivals:
            tied = [trial for score, trial in rivals if score <= rivals[0][0] * _NEAR_TIE]
            return Final(min(tied, key=lambda trial: trial.key, default=None), default_trial)

        stage = stages.pop(0)
        close = sum(score <= ranked[0][0] * stage.within for score, _ in rivals)
        entrants = [trial for _, trial in rivals[: min(max(close, stage.least), stage.most)]]
        entrants += [default_trial] if default_trial else []
        field = [trial.key for trial in entrants]
        launches = launches_per_burst(ranked[0][1].time_us, stage.burst_us, stage.most_launches)
        round_us = launches * sum(trial.time_us for trial in entrants)
        heat = Heat(
            stage.name,
            keys=(),
            launches=launches,
            rounds=min(
                max(int(_STAGE_BUDGET_US / round_us), stage.least_rounds), stage.most_rounds
            ),
            validates=not all(trial.validated for trial in entrants),
            expected_us=round_us / launches / len(entrants),
        )


def launches_per_burst(time_us: float, burst_us: float, most: int) -> int:
    return min(math.ceil(burst_us / time_us), most)
