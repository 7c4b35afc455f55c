"""A space of solutions that is far too large to list."""

import math
import random
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

from sweep.providers.base import Solution


def _spelled(value: object) -> str:
    if isinstance(value, tuple | list):
        return "x".join(map(_spelled, value))
    return str(int(value) if isinstance(value, bool) else value)


@dataclass(frozen=True)
class GridNames:
    """A grid's names alone. These go to the driver, where a provider's values may not load."""

    choices: tuple[tuple[str, ...], ...]  # for each parameter, its `name=value` texts

    @cached_property
    def size(self) -> int:
        return math.prod(map(len, self.choices))

    def __contains__(self, name: str) -> bool:
        parts = name.split(",")
        return len(parts) == len(self.choices) and all(
            part in choices for part, choices in zip(parts, self.choices, strict=True)
        )

    def at(self, position: int) -> str:
        parts = []
        for choices in reversed(self.choices):
            position, chosen = divmod(position, len(choices))
            parts.append(choices[chosen])
        return ",".join(reversed(parts))

    def breed(self, mother: str, father: str, chance: random.Random) -> str:
        """Each parameter from either parent, and then one of them changed."""
        pairs = zip(mother.split(","), father.split(","), strict=True)
        parts = [chance.choice(pair) for pair in pairs]
        axis = chance.choice([axis for axis, each in enumerate(self.choices) if len(each) > 1])
        choices = self.choices[axis]
        # Values are mostly listed in order, so the next one up or down is the likeliest gain.
        step = chance.choice([-1, 1, chance.randrange(len(choices))])
        parts[axis] = choices[(choices.index(parts[axis]) + step) % len(choices)]
        return ",".join(parts)


class Grid(Sequence[Solution]):
    """Every combination of some parameters' values. Return it from `Provider.solutions`.

    A solution is named like `tile=128x64,stages=3`, and its handle is the dict of its values.
    Where a combination is not valid, let `prepare` raise Unsupported.
    """

    def __init__(self, parameters: Mapping[str, Iterable[Any]]) -> None:
        self._values = {
            f"{name}={_spelled(value)}": (name, value)
            for name, values in parameters.items()
            for value in values
        }
        if commas := [text for text in self._values if "," in text]:
            raise ValueError(f"{commas[0]!r} has a comma, which separates a name's parameters")
        choices: dict[str, list[str]] = {name: [] for name in parameters}
        for text, (name, _) in self._values.items():
            choices[name].append(text)
        self.names = GridNames(tuple(map(tuple, choices.values())))
        if self.names.size > sys.maxsize:
            raise ValueError(f"{self.names.size:.1e} combinations are more than can be numbered")

    def __len__(self) -> int:
        return self.names.size

    @overload
    def __getitem__(self, position: int) -> Solution: ...
    @overload
    def __getitem__(self, position: slice) -> list[Solution]: ...
    def __getitem__(self, position: int | slice) -> Solution | list[Solution]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        return self.solution(self.names.at(range(len(self))[position]))

    def solution(self, name: str) -> Solution:
        """The solution of this name, such as the one to give as the default."""
        if name not in self.names:
            raise KeyError(f"{name!r} is not in the grid, whose names are like {self.names.at(0)}")
        return Solution(name, handle=dict(self._values[part] for part in name.split(",")))
