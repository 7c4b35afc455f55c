"""This module verifies one problem's winners, by timing them afresh against their defaults.

These samples had no part in choosing the winners, so the gain that they show is the one reported.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sweep.core.trials import VERIFY_STAGE, VERIFY_STEADY_STAGE, ProblemResult, Trial, split_key
from sweep.race.durations import LEAST_BLOCK_ROUNDS, MOST_BLOCK_ROUNDS
from sweep.race.elimination import FINAL, QUICK_FINAL
from sweep.race.statistics import Speedup, speedup
from sweep.worker.blocks import BlockTimer
from sweep.worker.final import Round, against_dense, decide, time_rounds, trial_of
from sweep.worker.runner import ProblemRunner
from sweep.worker.steady import with_readings, working_default

_MOST_BURST_BATCHES = 3  # an unclear gain gets more samples, up to this many finals' worth

Trials = dict[str, Trial]


def _challenger(part: ProblemResult) -> str | None:
    if part.finalists:
        return part.finalists[0]
    return part.winner if part.winner != part.default else None


def in_blocks(
    runner: ProblemRunner, keys: Sequence[str], stage: str = VERIFY_STEADY_STAGE
) -> Iterator[Trials]:
    """Yields the trials so far, after each round that may settle the matter."""
    timer = BlockTimer(runner)
    timer.warm_up(keys[0])
    for rounds in range(1, MOST_BLOCK_ROUNDS + 1):
        timer.run_round(keys)
        if rounds >= LEAST_BLOCK_ROUNDS or len(keys) == 1:
            yield {key: timer.trial(key, stage) for key in keys}


def in_bursts(
    runner: ProblemRunner, keys: Sequence[str], is_quick: bool, stage: str = VERIFY_STAGE
) -> Iterator[Trials]:
    """Yields the trials so far, after each batch of as many rounds as a final has."""
    rng = random.Random(f"{runner.context.settings.seed} {runner.problem.id} {stage}")
    first_us = runner.time_us([(key, 1) for key in keys] * 2)
    times_us = list(map(min, first_us, first_us[len(keys) :]))
    launches, count = (QUICK_FINAL if is_quick else FINAL).effort(times_us)
    rounds: list[Round] = []
    for _ in range(_MOST_BURST_BATCHES):
        rounds += time_rounds(runner, keys, launches, count, rng)
        runner.require_working(keys)
        yield {key: trial_of(runner, key, stage, rounds, launches) for key in keys}


def _gain(part: ProblemResult, trials: Mapping[str, Trial]) -> Speedup | None:
    challenger, default = _challenger(part), working_default(part)
    return speedup(trials[default], trials[challenger]) if challenger and default else None


def _rechecked(part: ProblemResult, trials: Mapping[str, Trial]) -> ProblemResult:
    """Updates the times for `sweep verify`, where the winner stays whatever speedup it shows."""
    if not (part.winner and (gain := _gain(part, trials))):
        alone = trials.get(_challenger(part) or "")
        return decide(part, alone, trials.get(working_default(part) or ""))
    return replace(
        part,
        time_us=trials[part.winner].time_us,
        default_time_us=trials[part.default or ""].time_us,
        speedup=gain.value,
        speedup_low=gain.low,
        speedup_high=gain.high,
    )


def _verified(part: ProblemResult, trials: Mapping[str, Trial]) -> ProblemResult:
    challenger, gain = _challenger(part), _gain(part, trials)
    judged = decide(part, trials.get(challenger or ""), trials.get(working_default(part) or ""))
    if not (challenger and gain):
        return judged
    if gain.is_gain:
        ties = (key for key in part.tied_with if key not in (challenger, part.default))
        return replace(judged, tied_with=tuple(ties))
    reason = (
        f"{split_key(challenger)[1]} is withdrawn: timed again, it showed {gain.value:.3f}x "
        f"({gain.low:.3f}-{gain.high:.3f}), which is no proven gain"
    )
    tied_with = () if gain.is_loss else (challenger,)
    return replace(judged, withdrawn=challenger, reason=reason, tied_with=tied_with)


def run_verification(
    runner: ProblemRunner, result: ProblemResult
) -> tuple[list[Trial], ProblemResult]:
    """Returns the new trials and the verified result. Raises SolutionFailed if a solution fails."""
    rechecks = result.pending == "recheck"
    pairs = [(working_default(part), _challenger(part)) for part in result.parts]
    keys = list(dict.fromkeys(filter(None, [*(k for pair in pairs for k in pair), result.dense])))

    def is_settled(gain: Speedup | None) -> bool:
        return not gain or gain.is_gain or (gain.is_loss if rechecks else not gain.is_promising)

    steady = result.throttles
    for trials in in_blocks(runner, keys) if steady else in_bursts(runner, keys, result.is_quick):
        if all(is_settled(_gain(part, trials)) for part in result.parts):
            break
    # Each has been checked in its race, if not here.
    validated = runner.context.settings.validate != "off"
    trials = {key: trial._replace(validated=validated) for key, trial in trials.items()}
    overall, *libraries = (
        replace(
            with_readings((_rechecked if rechecks else _verified)(part, trials), trials),
            load="steady" if steady else "burst",
            finalists=(),
            verified=True,
        )
        for part in result.parts
    )
    result = replace(overall, libraries=tuple(libraries), pending="")
    if result.dense and result.winner:
        result = against_dense(result, trials[result.winner], trials[result.dense])
    return list(trials.values()), result
