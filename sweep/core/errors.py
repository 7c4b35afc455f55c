"""This module defines the exceptions that callers tell apart, and helps to word their messages."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches


class SweepError(Exception):
    """A SweepError reports bad input or set-up. Its message names the place and the remedy."""


class InputError(SweepError):
    """An InputError reports a mistake at `place`, which is `file:line` or an option's name."""

    def __init__(self, place: str, message: str) -> None:
        super().__init__(place, message)
        self.place = place
        self.message = message

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class Unsupported(Exception):
    """Unsupported is raised by a provider that cannot run a problem or a solution.

    The message says why.
    """


class DeviceError(Exception):
    """A DeviceError means that the GPU runtime failed, so the process's context is not usable."""


class OutOfMemory(Exception):
    """OutOfMemory means that an allocation did not fit. The device is still usable."""


def describe(error: BaseException) -> str:
    """Returns one line for an exception, with its type's name unless the type is one of ours."""
    ours = isinstance(error, SweepError | Unsupported | DeviceError | OutOfMemory)
    return str(error) if ours else f"{type(error).__name__}: {error}"


def origin(error: BaseException) -> str:
    """Returns the file and line at which an exception was raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"at {frame.filename}:{frame.lineno}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns the remedy for a word that is not among `choices`."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75)
    if len(by_lower_case) > 24:
        return f"did you mean {by_lower_case[close[0]]}?" if close else "correct or remove it"
    listed = f"use one of {', '.join(by_lower_case.values())}"
    return f"did you mean {by_lower_case[close[0]]}? Otherwise {listed}" if close else listed
