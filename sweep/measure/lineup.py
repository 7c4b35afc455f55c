"""The solutions that the providers offer for one problem."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from sweep.errors import Unsupported
from sweep.providers.base import Provider, Solution
from sweep.trials import solution_key
from sweep.workload.problem import Problem


def is_denied(provider: str, solution: Solution, patterns: Sequence[str]) -> bool:
    """A pattern is a name, a glob or an index, with or without `provider:` before it."""
    names = [solution.name] + [str(solution.index)] * (solution.index is not None)
    names += [solution_key(provider, name) for name in names]
    return any(
        name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns
    )


class Lineup:
    """Solutions by key. The default is that of the first provider to have one."""

    def __init__(
        self,
        providers: Sequence[Provider],
        problem: Problem,
        workspace_bytes: int,
        deny: Sequence[str],
    ) -> None:
        self.solutions: dict[str, tuple[Provider, Solution]] = {}
        self.default: str | None = None
        self.denied: set[str] = set()  # the patterns that matched something
        refusals = []
        for provider in providers:
            try:
                offered = list(provider.solutions(problem, workspace_bytes))
                default = None if self.default else provider.default(problem, workspace_bytes)
            except Unsupported as refusal:
                refusals.append(f"{provider.name}: {refusal}")
                continue
            if default:
                offered.append(default)
                self.default = solution_key(provider.name, default.name)
            for solution in offered:
                if deny and is_denied(provider.name, solution, deny):
                    self.denied |= {p for p in deny if is_denied(provider.name, solution, [p])}
                else:
                    self.solutions[solution_key(provider.name, solution.name)] = provider, solution
            refusals.append(
                f"{provider.name}: " + ("all are denied" if offered else "none is offered")
            )
        if not self.solutions:
            raise Unsupported(f"no solution ({'; '.join(refusals)})")

    def index(self, key: str) -> int | None:
        return self.solutions[key][1].index if key in self.solutions else None

    def key_of_index(self, index: int) -> str | None:
        return next((key for key, (_, each) in self.solutions.items() if each.index == index), None)
