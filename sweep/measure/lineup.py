"""The solutions that the providers offer for one problem."""

from collections.abc import Sequence
from contextlib import suppress

from sweep.errors import Unsupported
from sweep.providers.base import Provider, Solution
from sweep.providers.grid import Grid
from sweep.search.space import Space, is_denied
from sweep.trials import solution_key, split_key
from sweep.workload.problem import Problem

_LARGEST_LISTED_GRID = 20_000


class Lineup:
    """Solutions by key. The default is that of the first provider to have one."""

    def __init__(
        self,
        providers: Sequence[Provider],
        problem: Problem,
        workspace_bytes: int,
        deny: Sequence[str],
        default_only: bool = False,
    ) -> None:
        self.listed: dict[str, tuple[Provider, Solution]] = {}
        self._grids: dict[str, tuple[Provider, Grid]] = {}
        self._deny = tuple(deny)
        self.default: str | None = None
        self.denied: set[str] = set()  # the patterns that matched something, or may in a grid
        refusals = []
        for provider in providers:
            try:
                offered = () if default_only else provider.solutions(problem, workspace_bytes)
            except Unsupported as refusal:
                refusals.append(f"{provider.name}: {refusal}")
                continue
            self._add(provider, offered)
            with suppress(Unsupported):
                if not self.default and (default := provider.default(problem, workspace_bytes)):
                    self.default = solution_key(provider.name, default.name)
                    self._add(provider, [default])
            why = "all are denied" if offered else "none is offered"
            refusals.append(f"{provider.name}: {why}")
        if not (self.listed or self._grids):
            raise Unsupported(f"no solution ({'; '.join(refusals)})")

    def _add(self, provider: Provider, offered: Sequence[Solution]) -> None:
        if isinstance(offered, Grid) and len(offered) > _LARGEST_LISTED_GRID:
            self._grids[provider.name] = provider, offered
            self.denied.update(self._deny)
            return
        for solution in offered:
            key = solution_key(provider.name, solution.name)
            if self._deny and is_denied(key, solution.index, self._deny):
                self.denied |= {p for p in self._deny if is_denied(key, solution.index, [p])}
            else:
                self.listed[key] = provider, solution

    @property
    def is_lazy(self) -> bool:
        return bool(self._grids)

    def space(self) -> Space:
        grids = Space((), {name: grid.names for name, (_, grid) in self._grids.items()})
        listed = tuple(key for key in self.listed if not (self._grids and grids.in_grid(key)))
        default = self.default if self.default in self.listed else None
        return Space(listed, grids.grids, default, self._deny)

    @property
    def size(self) -> int:
        return self.space().size if self._grids else len(self.listed)

    def find(self, key: str) -> tuple[Provider, Solution]:
        if found := self.listed.get(key):
            return found
        with suppress(KeyError):
            provider, grid = self._grids[split_key(key)[0]]
            return provider, grid.solution(split_key(key)[1])
        raise Unsupported("this device does not offer it")

    def index(self, key: str) -> int | None:
        return self.listed[key][1].index if key in self.listed else None

    def key_of_index(self, index: int) -> str | None:
        return next((key for key, (_, each) in self.listed.items() if each.index == index), None)
