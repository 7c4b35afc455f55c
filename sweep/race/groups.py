"""How a race is divided, so that solutions which serve different ends all reach the final."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Group(NamedTuple):
    """Some providers' solutions. Their best and their default go to the final, however slow."""

    providers: frozenset[str]
    default: str | None = None

    def holds(self, key: str) -> bool:
        return key.partition(":")[0] in self.providers


@dataclass(frozen=True)
class Grouping:
    overall: Group  # all that can win
    libraries: tuple[Group, ...] = ()  # the vendors' and our kernel, unless one races alone
    dense: Group | None = None  # beside a sparse problem, for comparison only
    warm_keys: tuple[str, ...] = ()  # old winners, which screening alone cannot drop

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        return self.overall, *self.libraries, *filter(None, [self.dense])

    @cached_property
    def parts(self) -> tuple[Group, ...]:
        """The divisions without their overlap. Each costs as much as a race of its own."""
        others = Group(self.overall.providers.difference(*(d.providers for d in self.libraries)))
        if self.overall.default and others.holds(self.overall.default):
            others = others._replace(default=self.overall.default)
        return tuple(part for part in (others, *self.groups[1:]) if part.providers)

    @property
    def most_finalists(self) -> int:
        return max(sum(1 + bool(part.default) for part in self.parts), 2) + len(self.warm_keys)

    @property
    def essential(self) -> list[str]:
        """What a search must try, however short it is. The most important come first."""
        keys = self.overall.default, *self.warm_keys, *(each.default for each in self.libraries)
        return list(dict.fromkeys(filter(None, keys)))
