"""Decides whether a problem throttles the device, and so has to be decided under sustained load."""

import math

from sweep.measure.bench import Bench
from sweep.measure.blocks import BLOCK_S, slowdown
from sweep.measure.station import Probed
from sweep.trials import Verdict

# A problem this close in speed to one that was probed is taken to behave like it.
_ALIKE = 1.1


def _rates(bench: Bench, verdict: Verdict) -> tuple[float, float]:
    time_us = verdict.time_us or math.inf
    return bench.problem.flops / time_us, bench.problem.elements / time_us


def probe(bench: Bench, verdict: Verdict) -> float:
    """The slowdown under sustained load of the default or else of the bursts' winner, or 1."""
    assert verdict.time_us
    if verdict.time_us / 1e6 > BLOCK_S:
        return 1.0  # each launch was a block of its own
    default = verdict.default if verdict.default_time_us else None
    keys = dict.fromkeys(filter(None, [default, verdict.winner]))
    found = next((each for key in keys if (each := slowdown(bench, key)) > 1), 1.0)
    bench.station.probed.append(Probed(bench.problem.a_type, *_rates(bench, verdict), found))
    return found


def recall(bench: Bench, verdict: Verdict) -> float | None:
    """What `probe` would find, if earlier probes tell: power rises with arithmetic and traffic."""
    flops, elements = _rates(bench, verdict)
    known = [each for each in bench.station.probed if each.dtype == bench.problem.a_type]
    slower = [each.slowdown for each in known if each.flops_per_us <= flops * _ALIKE]
    if max(slower, default=1) > 1:
        return max(slower)
    for each in known:
        covers = flops <= each.flops_per_us * _ALIKE and elements <= each.elements_per_us * _ALIKE
        if each.slowdown == 1 and covers:
            return 1.0
    return None
