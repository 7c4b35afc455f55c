"""Decides whether a problem throttles the device, and so has to be decided under sustained load."""

import math
from collections.abc import Iterable

from sweep.measure.bench import Bench
from sweep.measure.blocks import BLOCK_S, slowdown
from sweep.trials import Verdict

# A problem this close in speed to one that was probed is taken to behave like it.
_ALIKE = 1.1


def probe(bench: Bench, verdict: Verdict) -> float:
    """The larger slowdown under sustained load, of the default and the winner of the bursts."""
    assert verdict.time_us
    if verdict.time_us / 1e6 > BLOCK_S:
        return 1.0  # each launch was a block of its own
    default = verdict.default if verdict.default_time_us else None
    found = _first_slowdown(bench, dict.fromkeys(filter(None, [default, verdict.winner])))
    bench.station.probed.append((bench.problem.a_type, _flops_per_us(bench, verdict), found))
    return found


def recall_or_probe(bench: Bench, verdict: Verdict) -> float:
    """As `probe`, but for a quick pass: power goes with speed, so earlier probes often tell."""
    speed = _flops_per_us(bench, verdict)
    known = [each[1:] for each in bench.station.probed if each[0] == bench.problem.a_type]
    if throttled := [found for other, found in known if found > 1 and other <= speed * _ALIKE]:
        return max(throttled)
    if any(found == 1 and speed <= other * _ALIKE for other, found in known):
        return 1.0
    return probe(bench, verdict)


def _first_slowdown(bench: Bench, keys: Iterable[str]) -> float:
    return next((found for key in keys if (found := slowdown(bench, key)) > 1), 1.0)


def _flops_per_us(bench: Bench, verdict: Verdict) -> float:
    return bench.problem.flops / (verdict.time_us or math.inf)
