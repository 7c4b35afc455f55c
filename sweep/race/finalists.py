"""This module chooses the solutions that are worth timing under sustained load.

The best under load may rank far down in bursts, and near twins draw the same power. So after the
two leaders come solutions that differ from those already chosen.
"""

from collections.abc import Callable, Mapping

from sweep.providers.names import Params
from sweep.search.parameters import TILE_COLUMNS, TILE_ROWS, as_numbers

_LEADERS = 2
_MOST_CONSIDERED = 400
# A solution can only lose speed under load, so it must start ahead of where the default ends.
# The probe may see less than the whole slowdown, which the margin allows for.
_MARGIN = 1.03
# It must also start ahead of where the leader ends, which may slow more than the probed solution.
_LEADER_MARGIN = 1.15

Parameters = dict[str, float]


def _tile(values: Parameters) -> tuple[float, float]:
    return values.get(TILE_ROWS, 0), values.get(TILE_COLUMNS, 0)


def _differences(one: Parameters, other: Parameters) -> int:
    return len(one.items() ^ other.items())


def choose_finalists(
    times: Mapping[str, float],
    default: str | None,
    slowdown: float,
    count: int,
    params_of: Callable[[str], Params],
    repeats_tiles: bool = True,  # to reach the count
) -> tuple[str, ...]:
    """Returns up to `count` keys besides the default. `times` are from bursts, in any one unit."""
    ranked = sorted((key for key in times if key != default), key=lambda key: (times[key], key))
    if not ranked:
        return ()
    limit = times[ranked[0]] * slowdown * _LEADER_MARGIN
    if default and default in times:
        limit = min(limit, times[default] * slowdown * _MARGIN)
    left = [key for key in ranked[:_MOST_CONSIDERED] if times[key] <= limit]
    values = {key: as_numbers(params_of(key)) for key in left}
    chosen, left = left[:_LEADERS], left[_LEADERS:]

    def largest_tile() -> str:
        """Picks the tile that moves the least data per product, and so tends to use least power."""
        return max(left, key=lambda key: _tile(values[key])[0] * _tile(values[key])[1])

    def most_different() -> str:
        return max(left, key=lambda key: min(_differences(values[key], values[c]) for c in chosen))

    def with_new_tiles() -> list[str]:
        tiles = {_tile(values[key]) for key in chosen}
        return [key for key in left if _tile(values[key]) not in tiles]

    def fastest_with_a_new_tile() -> str:
        return next(iter(with_new_tiles()), most_different())

    rules = [fastest_with_a_new_tile, most_different, largest_tile]
    repeats_tiles |= not any(any(_tile(each)) for each in values.values())  # none is known
    while left and len(chosen) < count and (rules or repeats_tiles or with_new_tiles()):
        chosen.append(rules.pop(0)() if rules else fastest_with_a_new_tile())
        left.remove(chosen[-1])
    return tuple(chosen)
