"""This module divides a race by provider, so that each library's best reaches the final."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Group(NamedTuple):
    """A Group is a set of providers. Its best solution and its default always reach the final."""

    providers: frozenset[str]
    default: str | None = None

    def holds(self, key: str) -> bool:
        return key.partition(":")[0] in self.providers


@dataclass(frozen=True)
class Grouping:
    """A Grouping holds all the groups of one problem's race, and its warm starts."""

    overall: Group  # every provider that can win
    libraries: tuple[Group, ...] = ()  # one per library and for our kernels, if several race
    dense: Group | None = None  # beside a sparse problem, for comparison only
    warm_keys: tuple[str, ...] = ()  # warm starts, which screening alone cannot eliminate

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        return self.overall, *self.libraries, *filter(None, [self.dense])

    @cached_property
    def parts(self) -> tuple[Group, ...]:
        """Returns the groups without their overlap. Each costs as much as a race of its own."""
        others = Group(self.overall.providers.difference(*(g.providers for g in self.libraries)))
        if self.overall.default and others.holds(self.overall.default):
            others = others._replace(default=self.overall.default)
        return tuple(part for part in (others, *self.groups[1:]) if part.providers)

    @property
    def most_finalists(self) -> int:
        return max(sum(1 + bool(part.default) for part in self.parts), 2) + len(self.warm_keys)

    @property
    def essential(self) -> list[str]:
        """Returns the keys that even the shortest search must try, the most important first."""
        keys = self.overall.default, *self.warm_keys, *(each.default for each in self.libraries)
        return list(dict.fromkeys(filter(None, keys)))
