"""This module counts, samples and breeds a problem's solutions without listing them all."""

import random
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from sweep.compiler.code import CompileRequest
from sweep.core.problem import Problem
from sweep.core.trials import is_denied, solution_key, split_key
from sweep.providers.base import Solution
from sweep.providers.compile_hook import GridHook
from sweep.providers.grid import GridNames
from sweep.providers.names import Params

# Samples in a row that `--deny` or a constraint may refuse before a grid counts as used up.
_MOST_DENIED_SAMPLES = 20_000


class GridRequests(NamedTuple):
    """GridRequests holds what the driver needs to request the code of any solution in a grid."""

    hook: GridHook
    problem: Problem


@dataclass(frozen=True)
class Space:
    """A Space holds the solutions that a search may choose among, listed by key or in grids."""

    listed: tuple[str, ...]
    grids: Mapping[str, GridNames] = field(default_factory=dict)  # by provider
    default: str | None = None
    deny: tuple[str, ...] = ()  # for the grids; what is listed has passed it
    # These two are by key, for the listed solutions that need compiling or that state parameters.
    requests: Mapping[str, CompileRequest] = field(default_factory=dict)
    params: Mapping[str, Params] = field(default_factory=dict)
    grid_requests: Mapping[str, GridRequests] = field(default_factory=dict)  # by provider
    open_ended: bool = False  # nobody chose these kernels, so compiling them all is not the aim
    most_trials: int | None = None  # unless an exhaustive search is asked for
    shares_code: bool = False  # code has to be compiled, and then serves other problems too
    has_forks: bool = False  # for Tensile, which takes seconds to start on each batch
    least_batch: int = 1

    @property
    def needs_compiling(self) -> bool:
        return bool(self.requests or self.grid_requests)

    def request_for(self, key: str) -> CompileRequest | None:
        provider, name = split_key(key)
        if provider not in self.grid_requests or not self.in_grid(key) or key == self.default:
            return self.requests.get(key)
        hook, problem = self.grid_requests[provider]
        return hook.request(problem, Solution(name, params=self.params_of(key)), name)

    def code_of(self, key: str) -> Hashable:
        """Returns what two solutions have in common if they run the same compiled code."""
        return self.requests.get(key, key)

    def params_of(self, key: str) -> Params | None:
        """Returns a solution's parameters, if it is one of these and states them."""
        if self.grids and self.in_grid(key):
            provider, name = split_key(key)
            return self.grids[provider].params_of(name)
        return self.params.get(key)

    @cached_property
    def size(self) -> int:
        return len(self.listed) + sum(grid.size for grid in self.grids.values())

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.listed)

    def in_grid(self, key: str) -> bool:
        provider, name = split_key(key)
        return provider in self.grids and name in self.grids[provider]

    def __contains__(self, key: str) -> bool:
        return key in self._listed or (self.in_grid(key) and self._allows(key))

    def _allows(self, key: str) -> bool:
        provider, name = split_key(key)
        denied = self.deny and is_denied(key, None, self.deny)
        return not denied and self.grids[provider].is_valid(name)

    def shuffled(self, rng: random.Random) -> Iterator[str]:
        """Yields every key once. Providers take turns, or a large one would drown a small one."""
        by_provider: dict[str, list[str]] = {}
        for each in self.listed:
            by_provider.setdefault(split_key(each)[0], []).append(each)
        salt = rng.getrandbits(64)
        parts: list[Iterator[str]] = [
            *(_in_hash_order(keys, salt) for keys in by_provider.values()),
            *(self._shuffled_grid(provider, rng) for provider in self.grids),
        ]
        while parts:
            for part in list(parts):
                if key := next(part, None):
                    yield key
                else:
                    parts.remove(part)

    def _shuffled_grid(self, provider: str, rng: random.Random) -> Iterator[str]:
        grid, denied = self.grids[provider], 0
        for position in _permutation(grid.size, rng):
            if self._allows(key := solution_key(provider, grid.at(position))):
                denied = 0
                yield key
            elif (denied := denied + 1) > _MOST_DENIED_SAMPLES:
                return

    def child(self, mother: str, father: str, rng: random.Random) -> str:
        """Breeds a key from a mother in a grid. A father from outside that grid adds nothing."""
        provider, name = split_key(mother)
        related = self.in_grid(father) and split_key(father)[0] == provider
        bred = self.grids[provider].breed(name, split_key(father)[1] if related else name, rng)
        return key if self._allows(key := solution_key(provider, bred)) else mother


def _in_hash_order(keys: Sequence[str], salt: int) -> Iterator[str]:
    """Returns a random order in which two lists agree on the keys that they share."""
    return iter(sorted(keys, key=lambda key: zlib.crc32(key.encode()) * (salt | 1) % 2**64))


def _permutation(size: int, rng: random.Random) -> Iterator[int]:
    """Yields a Fisher-Yates shuffle, and remembers only the places that it has touched."""
    moved: dict[int, int] = {}
    for last in reversed(range(size)):
        place = rng.randint(0, last)
        yield moved.get(place, place)
        moved[place] = moved.pop(last, last)
