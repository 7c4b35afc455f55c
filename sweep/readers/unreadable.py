"""This module reports the lines of a log that cannot be read."""

from collections.abc import Iterable

from sweep.core.errors import InputError
from sweep.core.workload import Workload

_MOST_REASONS_NAMED = 20


def skip_unreadable(errors: Iterable[tuple[InputError, int]], workload: Workload) -> None:
    """Leaves out each line, with its repeats. Lines fail in many ways, so only some are named."""
    named: set[str] = set()
    for error, count in errors:
        if len(named) < _MOST_REASONS_NAMED:
            named.add(error.message)
        reason = error.message if error.message in named else "more lines that cannot be read"
        workload.skipped.add(error.place, reason, count)
