"""This module chooses a file's entries, so that no token count gets a config that was seen to lose.

A winner serves counts beside its own only if it was timed, and did not lose, at the next tuned
count on that side. Elsewhere the entries keep what the server runs today.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult, split_key
from sweep.race.statistics import speedup
from sweep.servers.files import AITER_BOUNDS, aiter_bound, reach
from sweep.servers.layers import USUAL_TOKENS

Today = Callable[[int], str]  # returns the name of the server's own config for a token count


class Tuned(NamedTuple):
    """Tuned is one token count of a layer, and what one server's kernel did on it."""

    problem: Problem
    calls: int
    default: str
    chosen: str  # the winner's name or, where that may not be deployed, the default's
    default_us: float
    chosen_us: float
    harmless: frozenset[str]  # the configs that are right here, and do not lose beyond noise
    gains: bool = False  # the chosen config is faster than the server's, or replaces a failing one
    why_not: str = ""  # why a winner is not chosen

    @property
    def tokens(self) -> int:
        return self.problem.n

    @classmethod
    def of(
        cls, server: str, problem: Problem, calls: int, result: ProblemResult, min_gain: float
    ) -> "Tuned | None":
        """Returns None if the server's kernel has no result for the problem."""
        own = (p for p in result.parts if p.winner and split_key(p.winner)[0] == server)
        if not (part := next((p for p in own if split_key(p.default or "")[0] == server), None)):
            return None
        winner, default = (split_key(key or "")[1] for key in (part.winner, part.default))
        is_fix, why_not = part.default_failure is not None, ""
        if winner != default and not part.validated:
            why_not = "the winner was not validated; tune without --validate off"
        elif winner != default and not is_fix:
            if result.verified is False:
                why_not = "the gain was not verified; run the sweep's command again"
            elif (part.speedup or 1) < 1 + min_gain:
                why_not = f"the gain is under --min-gain, {100 * min_gain:g}%"
        chosen, time_us = default if why_not else winner, part.time_us or 0
        default_us = time_us * (part.speedup or 1)
        baseline = chosen if is_fix else default  # a failed default must not reach any count
        return cls(
            problem,
            calls,
            baseline,
            chosen,
            default_us,
            chosen_us=default_us if why_not else time_us,
            harmless=frozenset([chosen, baseline, *_harmless(server, result, part.default or "")]),
            gains=chosen != default,
            why_not=why_not,
        )


def _harmless(server: str, result: ProblemResult, default_key: str) -> Iterator[str]:
    trials = {trial.key: trial for trial in result.sibling_trials if trial.status == "ok"}
    for key, trial in trials.items():
        loses = default_key in trials and speedup(trials[default_key], trial).high < 1
        if split_key(key)[0] == server and not loses:
            yield split_key(key)[1]


def _beside(own: Tuned, other: Tuned) -> str | None:
    """Returns the config for the counts between two that are nearer to `own`, if one is safe."""
    safe = (each.chosen for each in (own, other) if each.chosen in own.harmless & other.harmless)
    return next(safe, None)


def nearest_entries(tuned: Sequence[Tuned], today: Today) -> dict[int, str]:
    """Returns the entries for a reader that takes the nearest count. `tuned` is in order."""
    entries = {each.tokens: each.chosen for each in tuned}
    for low, high in pairwise(tuned):
        middle = (low.tokens + high.tokens) // 2
        halves = range(low.tokens + 1, middle + 1), range(high.tokens - 1, middle, -1)
        for own, other, half in (low, high, halves[0]), (high, low, halves[1]):
            safe = _beside(own, other)
            if half and safe != own.chosen:
                entries[half[0]] = safe or own.default
                # The reader splits a gap in its middle, so the other half needs its edge too.
                entries.setdefault(other.tokens - half.step, _beside(other, own) or other.default)
            # Where the server has a config of its own between them, the checks say nothing.
            for tokens in filter(half.__contains__, USUAL_TOKENS):
                if not safe or today(tokens) not in (low.default, high.default):
                    entries[tokens] = today(tokens)
    first, last = tuned[0], tuned[-1]
    if first.tokens > 1:
        entries |= {n: today(n) for n in USUAL_TOKENS if n < first.tokens}
        entries[first.tokens - 1] = today(first.tokens - 1)
    # Beyond the last usual count, a server's own files give no other config either.
    if last.tokens < USUAL_TOKENS[-1]:
        entries |= {n: today(n) for n in USUAL_TOKENS if n > last.tokens}
        entries[last.tokens + 1] = today(last.tokens + 1)
    # The checks say little about a count that is far from any, which `sweep check` calls a gap.
    for below, above in pairwise(sorted(entries)):
        while (below + above) // 2 > reach(below):
            below = reach(below)
            entries[below] = today(below)
    return dict(sorted(entries.items()))


def bounded_entries(tuned: Sequence[Tuned], today: Today) -> dict[int | None, str]:
    """Returns aiter's entries by their bounds. The one for None serves all above the last."""
    entries = {}
    for bound in (*AITER_BOUNDS, None):
        inside = [each for each in tuned if aiter_bound(each.tokens) == bound]
        entries[bound] = today(bound or 2 * AITER_BOUNDS[-1])
        if not inside:
            continue
        best, at = inside[-1], tuned.index(inside[-1])
        judges = inside + list(tuned[at + 1 : at + 2] if best.tokens != bound else ())
        covers_top = bound in (best.tokens, None) or len(judges) > len(inside)
        if covers_top and all(best.chosen in each.harmless for each in judges):
            entries[bound] = best.chosen
    return entries
