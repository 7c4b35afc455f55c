"""This module runs a race's final on fresh samples, and decides the winner from them.

A challenger was chosen on earlier samples. Those favour whoever was lucky, so none is reused.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sweep.core.trials import ProblemResult, Trial
from sweep.race.elimination import FINAL, Final, Finalists, Stage
from sweep.race.groups import Grouping
from sweep.race.statistics import speedup
from sweep.worker.runner import ProblemRunner

# A round is run again if a sample in it took this much longer than its solution's quicker ones.
_DISTURBED, _MOST_REPEATS = 1.2, 3
# A file's hot count is met with more rounds, since a long sample is seldom left undisturbed.
_MOST_ROUNDS = 101

Round = dict[str, float]  # each solution's microseconds per launch


def time_rounds(
    runner: ProblemRunner, keys: Sequence[str], launches: int, count: int, rng: random.Random
) -> list[Round]:
    """Times rounds of shuffled turns, and replaces any round that a stalled launch spoiled."""
    rounds: list[Round] = []
    missing = count
    for _ in range(1 + _MOST_REPEATS):
        orders = [rng.sample(keys, len(keys)) for _ in range(missing)]
        times_us = iter(runner.time_us([(key, launches) for order in orders for key in order]))
        rounds += [{key: next(times_us) for key in order} for order in orders]
        usual_us = {key: sorted(each[key] for each in rounds)[len(rounds) // 4] for key in keys}
        excess = [max(each[key] / usual_us[key] for key in keys) for each in rounds]
        missing = count - sum(each <= _DISTURBED for each in excess)
        if missing <= 0 or launches == 1 or len(runner.working(keys)) < len(keys):
            break
    calmest = sorted(range(len(rounds)), key=excess.__getitem__)[:count]
    return [rounds[position] for position in sorted(calmest)]


def trial_of(
    runner: ProblemRunner, key: str, stage: str, rounds: Sequence[Round], launches: int
) -> Trial:
    samples_us = tuple(each[key] for each in rounds)
    return Trial(
        key,
        stage,
        samples_us=samples_us,
        launches=launches,
        solution_index=runner.candidates.index(key),
        workspace_bytes=runner.candidates.workspace_bytes(key),
    )


def run_final(
    runner: ProblemRunner, final: Final, rng: random.Random, stage: Stage = FINAL
) -> list[Trial]:
    """Returns the finalists' trials or, if any of them fails, only the failures."""
    keys = [trial.key for trial in final.entrants]
    launches, count = stage.effort([trial.time_us for trial in final.entrants])
    count = max(count, min(math.ceil(runner.timing.hot / launches), _MOST_ROUNDS))
    launches = max(launches, math.ceil(runner.timing.hot / count))

    for key in keys:
        runner.warm(key, max(runner.timing.cold, 1))
    rounds = time_rounds(runner, keys, launches, count, rng)
    # Checked again after many launches, which catches a result that depends on leftover state.
    runner.check_thoroughly(keys)

    if failed := [key for key in keys if key in runner.failures]:
        return [runner.failed_trial(key, stage.name) for key in failed]
    trials = (trial_of(runner, key, stage.name, rounds, launches) for key in keys)
    return [trial._replace(validated=bool(runner.validator)) for trial in trials]


def against_dense(result: ProblemResult, winner: Trial, dense: Trial) -> ProblemResult:
    """Adds the gain over the dense solution. It chooses nothing, so it stands even below 1."""
    gain = speedup(dense, winner)
    return replace(
        result,
        dense=dense.key,
        dense_index=dense.solution_index,
        dense_time_us=dense.time_us,
        speedup_over_dense=gain.value,
        speedup_over_dense_low=gain.low,
        speedup_over_dense_high=gain.high,
    )


def _challenger(finalists: Finalists, trials: Mapping[str, Trial]) -> Trial | None:
    """Returns the challenger's trial, or that of a warm start that is proven to be faster.

    Proof is required so that luck in the final chooses nothing.
    """
    if not finalists.challenger:
        return None
    best = trials[finalists.challenger]
    for key in finalists.warm_keys:
        best = trials[key] if speedup(best, trials[key]).is_gain else best
    return best


def judge(final: Final, grouping: Grouping, trials: Mapping[str, Trial]) -> ProblemResult:
    """Decides each group from the final's `trials`. Libraries keep the order of the grouping."""

    def result_on(finalists: Finalists) -> ProblemResult:
        default = trials.get(finalists.default or "")
        return decide(ProblemResult(), _challenger(finalists, trials), default)

    result = result_on(final.by_group[grouping.overall])
    dense = _challenger(final.by_group[grouping.dense], trials) if grouping.dense else None
    if dense and result.winner:
        result = against_dense(result, trials[result.winner], dense)
    libraries = tuple(result_on(final.by_group[each]) for each in grouping.libraries)
    return replace(result, libraries=libraries)


def decide(result: ProblemResult, challenger: Trial | None, default: Trial | None) -> ProblemResult:
    """Adds the winner and its times. The default stays unless it is shown to be slower."""
    gain = speedup(default, challenger) if challenger and default else None
    winner = challenger if gain and gain.is_gain else default or challenger
    if not winner:
        return result
    result = replace(
        result,
        winner=winner.key,
        winner_index=winner.solution_index,
        time_us=winner.time_us,
        validated=winner.validated,
        workspace_bytes=winner.workspace_bytes,
    )
    if not default:
        return result
    low, value, high, _ = gain if gain and gain.is_gain else (1.0, 1.0, 1.0, 1.0)
    return replace(
        result,
        default=default.key,
        default_index=default.solution_index,
        default_time_us=default.time_us,
        speedup=value,
        speedup_low=low,
        speedup_high=high,
    )
