"""This module finds warm starts, the winners of earlier runs, among this build's solutions.

It goes by name, since names survive a library's release and indexes do not.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from sweep.core.trials import OldWinners, solution_key, split_key
from sweep.core.workload import WarmStart
from sweep.providers.base import Provider
from sweep.providers.names import shared_parameters

_MOST_LOOKALIKES = 4


def find_warm_starts(
    warm_starts: Iterable[WarmStart],
    providers: Sequence[Provider],
    listed: Collection[str],
    offered: Callable[[str], bool],
) -> tuple[tuple[str, ...], OldWinners]:
    """Returns their keys here, and how many were found. Of several with one name, all are taken."""
    keys: dict[str, None] = {}
    outcomes: dict[str, set[object]] = {name: set() for name in OldWinners._fields}
    for warm_start in warm_starts:
        outcome = "gone"
        for provider in providers:
            if warm_start.provider not in ("", provider.name):
                continue
            name = provider.lasting_name(warm_start.name)
            if name != warm_start.name and warm_start.build == str(provider.build()):
                candidates = [solution_key(provider.name, warm_start.name)]
            elif name:
                candidates = _namesakes(provider, name, listed)
                if warm_start.from_logic and not any(map(offered, candidates)):
                    candidates = _lookalikes(provider, name, listed)
            else:
                candidates, outcome = [], "nameless" if warm_start.provider else outcome
            if found := list(filter(offered, candidates)):
                keys |= dict.fromkeys(found)
                outcome = "found"
                break
        # These are sets because two device models may share a winner.
        outcomes[outcome].add((warm_start.provider, warm_start.name))
    lost = {name: each - outcomes["found"] for name, each in outcomes.items()}
    return tuple(keys), OldWinners(len(outcomes["found"]), len(lost["gone"]), len(lost["nameless"]))


def _namesakes(provider: Provider, name: str, listed: Collection[str]) -> list[str]:
    """Returns the keys of the solutions whose lasting name this is."""
    key = solution_key(provider.name, name)
    longer = (each for each in listed if each.startswith(key) and each != key)
    return [key, *(each for each in longer if provider.lasting_name(split_key(each)[1]) == name)]


def _lookalikes(provider: Provider, name: str, listed: Collection[str]) -> list[str]:
    """Returns the keys whose names agree best. Each build spells out other parameters."""
    prefix = solution_key(provider.name, name.partition("_MT")[0])
    tile = name.partition("_MT")[2].partition("_")[0]
    alike = (key for key in listed if key.startswith(f"{prefix}_MT{tile}"))
    shared = {key: shared_parameters(name, split_key(key)[1]) for key in alike}
    return sorted(filter(shared.get, shared), key=lambda key: -shared[key])[:_MOST_LOOKALIKES]
