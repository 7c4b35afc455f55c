"""This module finds the solutions that tie with a winner, and breaks ties."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import NormalDist, fmean

from sweep.core.trials import Trial, undisturbed
from sweep.race.statistics import CONFIDENCE

# Times this close count as equal however quiet the device is, so that reruns agree.
NEAR_TIE = 1.003
_LESS_POWER = 0.97  # a smaller difference is within the sensor's noise


def preferred(
    keys: Sequence[str],
    workspace_bytes: Callable[[str], int],
    powers_w: Mapping[str, float] | None = None,
) -> str:
    """Picks one of equally fast solutions, by least power, then least workspace, then name."""
    if powers_w and all(key in powers_w for key in keys):
        least_w = min(powers_w[key] for key in keys)
        keys = [key for key in keys if powers_w[key] * _LESS_POWER <= least_w]
    return min(keys, key=lambda key: (workspace_bytes(key), key))


def _noise(trials: Iterable[Trial]) -> float:
    """Returns the standard deviation of a sample's logarithm, pooled over a stage's solutions."""
    squares, freedom = 0.0, 0
    for trial in trials:
        logs = [math.log(sample_us) for sample_us in undisturbed(trial.samples_us)]
        squares += sum((each - fmean(logs)) ** 2 for each in logs)
        freedom += len(logs) - 1
    return math.sqrt(squares / freedom) if freedom else 0.0


def tied_with(winner: str, stages: Sequence[Mapping[str, Trial]]) -> list[str]:
    """Returns the solutions that their last stage did not show to be slower than the winner.

    `stages` holds each stage's trials by key, the earliest stage first.
    """
    is_tied: dict[str, bool] = {}
    for trials in stages:
        if not (own := trials.get(winner)):
            continue
        margin = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * _noise(trials.values())
        for key, trial in trials.items():
            error = math.sqrt(1 / len(own.samples_us) + 1 / len(trial.samples_us))
            limit = max(math.exp(margin * error), NEAR_TIE)
            is_tied[key] = trial.relative_time <= own.relative_time * limit
    return sorted(key for key, tied in is_tied.items() if tied and key != winner)
