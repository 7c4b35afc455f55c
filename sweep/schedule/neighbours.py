"""This module plans the checks that let a server's file serve token counts that were not tuned.

A server takes the entry for the nearest count. Neighbours are problems that differ only in their
tokens, with no tuned count between them. Each validates and times the others' winners. aiter's
CSV tables round a count up, so there a problem checks the winners of the counts that it rounds to.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult, split_key
from sweep.core.workload import Entry
from sweep.providers import kind_of
from sweep.providers.base import Provider
from sweep.servers.aiter_tables import compiled_a8w8_tokens, rounded_tokens
from sweep.servers.files import AITER, aiter_bound
from sweep.servers.layers import with_tokens


def layers_by_tokens(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Returns each layer that has several token counts, from the fewest tokens to the most."""
    layers: dict[Problem, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda each: each.problem.n):
        if not entry.problem.members:
            layers[with_tokens(entry.problem, 1)].append(entry)
    return [each for each in layers.values() if len(each) > 1]


def _winners(result: ProblemResult) -> Iterator[tuple[str, type[Provider]]]:
    for part in result.parts:
        if part.winner and part.winner != part.default:
            yield part.winner, kind_of(split_key(part.winner)[0])


def keys_to_check(
    layer: list[Entry], results: Mapping[str, ProblemResult]
) -> Iterator[tuple[Entry, list[str]]]:
    """Yields each problem with the winners of others that a file might give it."""
    found = {entry.problem.n: list(_winners(results[entry.problem.id])) for entry in layer}
    winners = [[key for key, kind in found[e.problem.n] if kind.is_servers] for e in layer]
    rows = {n: [key for key, kind in own if kind.has_aiters_tables] for n, own in found.items()}
    # One of aiter's entries serves a range, and is the winner of the largest count in it.
    last_in_range = {aiter_bound(entry.problem.n): at for at, entry in enumerate(layer)}
    for at, entry in enumerate(layer):
        keys = [key for near in winners[max(at - 1, 0) : at + 2] for key in near]
        last = winners[last_in_range[aiter_bound(entry.problem.n)]]
        keys += (key for key in last if split_key(key)[0] == AITER)
        if not rows[tokens := entry.problem.n]:
            counts = *rounded_tokens(tokens, entry.problem.m), compiled_a8w8_tokens(tokens)
            keys += (key for count in counts for key in rows.get(count, ()))
        yield entry, [key for key in dict.fromkeys(keys) if key not in winners[at]]
