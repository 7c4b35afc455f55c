"""This module describes an exception from a kernel's file in one line, with its place there."""

import traceback
from collections.abc import Iterator

from sweep.core.errors import SweepError, Unsupported, describe

# The file and the line of each `def` of a user's Triton function, by the function's source.
TRITON_SOURCES: dict[str, tuple[str, int]] = {}
KERNEL_FILES: set[str] = set()  # the names of users' files in tracebacks


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _places(error: BaseException) -> Iterator[str]:
    """Yields the lines of kernels' files that the exception came through, the innermost last."""
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename in KERNEL_FILES:
            yield f"{frame.filename}:{frame.lineno}"
    if isinstance(error, SyntaxError) and error.filename in KERNEL_FILES:
        yield f"{error.filename}:{error.lineno}"
    # Triton's compiler counts lines from the function's `def`.
    start = TRITON_SOURCES.get(getattr(error, "src", ""))
    if start and (line := getattr(getattr(error, "node", None), "lineno", 0)):
        yield f"{start[0]}:{start[1] + line - 1}"


def explain(error: BaseException) -> str:
    if isinstance(error, SweepError | Unsupported):
        return str(error)
    causes = list(_causes(error))
    places = [place for each in causes for place in _places(each)]
    root = causes[-1]
    what = getattr(root, "error_message", None) or describe(root)
    if isinstance(root, SyntaxError):
        what = f"SyntaxError: {root.msg}"
    return " ".join([*(f"{place}:" for place in places[-1:]), *str(what).split()])
