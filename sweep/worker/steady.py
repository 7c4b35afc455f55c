"""This module runs the final under sustained load, in rounds of blocks that drop slow finalists."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from sweep.core.trials import STEADY_STAGE, ProblemResult, Trial, split_key
from sweep.race.ties import NEAR_TIE, preferred, tied_with
from sweep.worker.blocks import BlockTimer
from sweep.worker.final import against_dense, decide
from sweep.worker.runner import ProblemRunner

# After each round: how many candidates go on, and within which factor of the fastest solution.
_CUTS = ((3, 1.12), (2, 1.02), (2, 1.01))
_LEAST_ROUNDS = 2
_CLEAR_LEAD = 1.12  # with this, a further round would only choose between near equals
# The best of several noisy blocks is flattered. With less of a lead it is not worth verifying.
_LEAST_LEAD = 1.01


def working_default(part: ProblemResult) -> str | None:
    return part.default if part.default_time_us else None


def _mean(readings: tuple[float | None, ...]) -> float | None:
    known = [each for each in readings if each is not None]
    return fmean(known) if known else None


def with_readings(part: ProblemResult, trials: Mapping[str, Trial]) -> ProblemResult:
    """Adds the clocks and power of the blocks that gave the result its times."""
    winner, default = trials.get(part.winner or ""), trials.get(part.default or "")
    if winner:
        part = replace(part, clock_mhz=_mean(winner.clocks_mhz), power_w=_mean(winner.powers_w))
    if default:
        clock_mhz, power_w = _mean(default.clocks_mhz), _mean(default.powers_w)
        part = replace(part, default_clock_mhz=clock_mhz, default_power_w=power_w)
    return part


def _entrants(result: ProblemResult) -> list[list[str]]:
    """Returns, for each part of the result, the finalists and other defaults that may win it."""
    keys = [key for part in result.parts for key in (*part.finalists, working_default(part))]
    by_part = []
    for part in result.parts:
        provider = split_key(part.winner or "")[0]
        own = (key for key in keys if key and (part is result or split_key(key)[0] == provider))
        by_part.append([key for key in dict.fromkeys(own) if key != part.default])
    return by_part


def _judged(
    part: ProblemResult, survivors: list[str], trials: Mapping[str, Trial], runner: ProblemRunner
) -> ProblemResult:
    default, challenger = trials.get(working_default(part) or ""), None
    if survivors:
        fastest_us = min(trials[key].time_us for key in survivors)
        equals = [key for key in survivors if trials[key].time_us <= fastest_us * NEAR_TIE]
        powers_w = {key: watts for key in equals if (watts := _mean(trials[key].powers_w))}
        challenger = trials[preferred(equals, runner.candidates.workspace_bytes, powers_w)]
    lead = default.time_us / challenger.time_us if default and challenger else 1.0
    part = decide(part, challenger, default)
    awaits = challenger and (lead >= _LEAST_LEAD or (part.speedup or 1) > 1)
    return replace(
        with_readings(part, trials),
        load="steady",
        finalists=(challenger.key,) if challenger and awaits else (),
        likely_speedup=lead,
        verified=not awaits,
    )


def run_steady_final(
    runner: ProblemRunner, result: ProblemResult
) -> tuple[list[Trial], ProblemResult]:
    """Times the finalists in blocks, and returns their trials and the updated result.

    A challenger that leads is left for the verification pass to prove. Raises SolutionFailed if a
    solution fails.
    """
    entered, timer = _entrants(result), BlockTimer(runner)
    defaults, by_part = list(map(working_default, result.parts)), entered
    assert result.winner
    timer.warm_up(result.winner)
    for finished, (most, within) in enumerate(_CUTS, 1):
        remaining = [key for survivors in by_part for key in survivors]
        timer.run_round(list(dict.fromkeys(filter(None, [*defaults, *remaining, result.dense]))))
        times_us = {key: timer.trial(key, STEADY_STAGE).time_us for key in timer.blocks}
        thinned, is_open = [], False
        for survivors, default in zip(by_part, defaults, strict=True):
            fastest_us = min((times_us[key] for key in [*survivors, default] if key), default=0)
            ranked = sorted(survivors, key=times_us.__getitem__)
            kept = ranked[:most]
            # One block says little, and the leader of the bursts is the likeliest winner.
            if finished == 1 and survivors and survivors[0] not in kept:
                kept[-1] = survivors[0]
            thinned.append([key for key in kept if times_us[key] <= within * fastest_us])
            is_clear = default and times_us[default] >= _CLEAR_LEAD * fastest_us
            is_open |= bool(thinned[-1] and not is_clear)
        by_part = thinned
        if finished >= _LEAST_ROUNDS and not is_open:
            break

    validated = bool(runner.validator)
    trials = {k: timer.trial(k, STEADY_STAGE)._replace(validated=validated) for k in timer.blocks}
    parts = []
    for part, survivors, entrants in zip(result.parts, by_part, entered, strict=True):
        part = _judged(part, survivors, trials, runner)
        own = {key: trials[key] for key in [*entrants, working_default(part)] if key}
        ties = tied_with(part.winner or "", [own])
        proven = (part.speedup or 1) > 1
        ties = [key for key in ties if not (proven and key == part.default)]
        parts.append(replace(part, tied_with=tuple(ties)))
    result = replace(parts[0], libraries=tuple(parts[1:]))
    if result.dense and result.winner:
        result = against_dense(result, trials[result.winner], trials[result.dense])
    awaits = any(part.finalists for part in result.parts)
    return list(trials.values()), replace(result, pending="verify" if awaits else "")
