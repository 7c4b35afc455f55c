"""This module describes spaces of solutions that are far too large to list."""

import math
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, overload

import cloudpickle

from sweep.providers.base import Solution
from sweep.providers.names import Param, Params, as_param, spelled

Constraint = Callable[[dict[str, Any]], bool]

LARGEST_LISTED_GRID = 20_000
_MOST_TESTED = 200_000  # combinations that a constraint is asked about in advance


@dataclass(frozen=True)
class GridNames:
    """GridNames is a grid as the driver sees it, without the values that only a worker may load."""

    choices: tuple[tuple[str, ...], ...]  # for each parameter, its `name=value` strings
    params: Mapping[str, tuple[str, Param]] = field(default_factory=dict)  # by those strings
    pickled_constraint: bytes = b""  # of a function from a name to whether it is valid

    @cached_property
    def _constraint(self) -> Callable[[str], bool] | None:
        # Without it, workers refuse the invalid combinations, at the cost of a trial each.
        with suppress(Exception):
            constraint: Callable[[str], bool] = pickle.loads(self.pickled_constraint)
            return constraint
        return None

    def is_valid(self, name: str) -> bool:
        return not self._constraint or self._constraint(name)

    def params_of(self, name: str) -> Params:
        return dict(self.params[part] for part in name.split(","))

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

    def breed(self, mother: str, father: str, rng: random.Random) -> str:
        """Returns a name that takes each parameter from either parent, and then changes one."""
        pairs = zip(mother.split(","), father.split(","), strict=True)
        parts = [rng.choice(pair) for pair in pairs]
        axis = rng.choice([axis for axis, each in enumerate(self.choices) if len(each) > 1])
        choices = self.choices[axis]
        # Values are mostly listed in order, so the next one up or down is the likeliest gain.
        step = rng.choice([-1, 1, rng.randrange(len(choices))])
        parts[axis] = choices[(choices.index(parts[axis]) + step) % len(choices)]
        return ",".join(parts)


def _satisfies(constraint: Constraint, values: Mapping[str, tuple[str, Any]], name: str) -> bool:
    return bool(constraint(dict(values[part] for part in name.split(","))))


class Grid(Sequence[Solution]):
    """A Grid is every combination of some parameters' values, for `Provider.solutions` to return.

    A solution is named like `tile=128x64,stages=3`, and its handle is the dict of its values.
    `constraint` takes such a dict, and says whether the combination is valid.
    """

    def __init__(
        self, parameters: Mapping[str, Iterable[Any]], constraint: Constraint | None = None
    ) -> None:
        self._values = {
            f"{name}={spelled(value)}": (name, value)
            for name, values in parameters.items()
            for value in values
        }
        if commas := [text for text in self._values if "," in text]:
            raise ValueError(f"{commas[0]!r} has a comma, which separates a name's parameters")
        choices: dict[str, list[str]] = {name: [] for name in parameters}
        for text, (name, _) in self._values.items():
            choices[name].append(text)
        params = {text: (name, as_param(value)) for text, (name, value) in self._values.items()}
        self.names = GridNames(tuple(map(tuple, choices.values())), params)
        if self.names.size > sys.maxsize:
            raise ValueError(f"{self.names.size:.1e} combinations are more than can be numbered")
        self._is_valid = constraint and partial(_satisfies, constraint, self._values)

    @property
    def size(self) -> int:
        """The size counts the solutions or, in a grid too large to test, the combinations."""
        return len(self) if self.names.size <= _MOST_TESTED else self.names.size

    @cached_property
    def names_with_constraint(self) -> GridNames:
        with suppress(pickle.PicklingError, TypeError, ValueError):
            return replace(self.names, pickled_constraint=cloudpickle.dumps(self._is_valid))
        return self.names

    def _valid_names(self) -> Iterator[str]:
        names = map(",".join, product(*self.names.choices))
        return filter(self._is_valid, names) if self._is_valid else names

    @cached_property
    def _listed(self) -> list[str]:
        return list(self._valid_names())

    def __len__(self) -> int:
        return len(self._listed) if self._is_valid else self.names.size

    def __bool__(self) -> bool:
        return bool(self.size)

    def __iter__(self) -> Iterator[Solution]:
        return map(self._solution, self._valid_names())

    @overload
    def __getitem__(self, position: int) -> Solution: ...
    @overload
    def __getitem__(self, position: slice) -> list[Solution]: ...
    def __getitem__(self, position: int | slice) -> Solution | list[Solution]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        if self._is_valid:
            return self._solution(self._listed[position])
        return self._solution(self.names.at(range(len(self))[position]))

    def has(self, name: str) -> bool:
        return name in self.names and (not self._is_valid or self._is_valid(name))

    def solution(self, name: str) -> Solution:
        """Returns the solution of this name, such as the one to give as the default."""
        if name not in self.names:
            raise KeyError(f"{name!r} is not in the grid, whose names are like {self.names.at(0)}")
        if not self.has(name):
            raise KeyError(f"{name!r} does not satisfy the grid's constraint")
        return self._solution(name)

    def _solution(self, name: str) -> Solution:
        values = dict(self._values[part] for part in name.split(","))
        return Solution(name, handle=values, params=self.names.params_of(name))


def count_solutions(offered: Sequence[Solution]) -> int:
    """Returns the number of solutions, without testing a huge grid's constraint."""
    return offered.size if isinstance(offered, Grid) else len(offered)
