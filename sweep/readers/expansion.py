"""This module counts the problems that lists and ranges make, before any is expanded."""

from collections.abc import Callable

from sweep.core.errors import InputError
from sweep.core.workload import Workload

MOST_PROBLEMS = 1_000_000
_MOST_AT_ONCE = 10_000


class Expansions:
    """Expansions holds all the inputs together to MOST_PROBLEMS.

    A reader counts all of its file, and then submits the function that adds the problems. Large
    expansions wait for `finish`, so that a later file can still be refused quickly.
    """

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._counted = 0  # and not yet in the workload
        self._waiting: list[Callable[[], None]] = []

    def count(self, problems: int, place: str) -> None:
        self._counted += problems
        if (total := len(self._workload.entries) + self._counted) > MOST_PROBLEMS:
            raise InputError(
                place,
                f"this makes {total:,} problems, and the limit is {MOST_PROBLEMS:,}; "
                "use larger steps or shorter lists",
            )

    def submit(self, add_problems: Callable[[], None]) -> None:
        self._waiting.append(add_problems)
        if self._counted <= _MOST_AT_ONCE:
            self.finish()

    def finish(self) -> None:
        for add_problems in self._waiting:
            add_problems()
        self._waiting, self._counted = [], 0
