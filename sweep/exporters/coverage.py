"""This module works out how much of a logged workload a deployed file serves."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sweep.core.units import count
from sweep.core.weights import work_flops
from sweep.core.workload import Entry, Workload
from sweep.exporters.overrides import LoggedCalls

_MOST_LISTED = 10


class Coverage(NamedTuple):
    """Coverage counts a log's calls and problems, and those for which a row took effect."""

    calls: int
    calls_covered: int
    problems: int
    uncovered: list[Entry]  # with their uncovered calls alone, the most work first

    @classmethod
    def of(cls, logged: Iterable[LoggedCalls]) -> "Coverage":
        every, missed = Workload(), Workload()
        for entry, is_covered in logged:
            every.add_entry(entry, listed=entry.calls)
            if not is_covered:
                missed.add_entry(entry, listed=entry.calls)
        uncovered = sorted(missed.entries.values(), key=lambda e: -e.calls * work_flops(e.problem))
        return cls(every.listed, every.listed - missed.listed, len(every.entries), uncovered)

    @property
    def share(self) -> float:
        return self.calls_covered / self.calls

    @property
    def problems_covered(self) -> int:
        return self.problems - len(self.uncovered)

    def as_dict(self) -> dict[str, Any]:
        uncovered = [
            {"problem_id": each.problem.id, "problem": str(each.problem), "calls": each.calls}
            for each in self.uncovered
        ]
        return self._asdict() | {"problems_covered": self.problems_covered, "uncovered": uncovered}

    def lines(self) -> Iterator[str]:
        yield (
            f"The file serves {self.calls_covered:,} of {count(self.calls, 'logged call')} "
            f"({self.share:.1%}), "
            f"and {self.problems_covered:,} of {count(self.problems, 'problem')}"
        )
        if self.uncovered:
            yield "The heaviest that it does not serve:"
        for each in self.uncovered[:_MOST_LISTED]:
            yield f"  {each.problem}: {count(each.calls, 'call')}"
        if len(self.uncovered) > _MOST_LISTED:
            yield f"  and {len(self.uncovered) - _MOST_LISTED:,} more"
