"""This module notices processes that have stopped, which Ray itself would wait for without end."""

import time
from collections.abc import Hashable, Iterable, Mapping
from subprocess import Popen

import psutil

from sweep.core.errors import SweepError

SILENCE_S = 20.0
_LONGEST_STEP_S = 1.0


class Silences:
    """Silences adds up how long each of some processes has been silent.

    A long gap between two looks counts little, since the driver may have been suspended too.
    """

    def __init__(self) -> None:
        self._silent_s: dict[Hashable, float] = {}
        self._looked_s = time.monotonic()

    def overdue(self, silent: Iterable[Hashable]) -> list[Hashable]:
        """Takes those that are silent now, and returns those that have been for too long."""
        step_s = min(time.monotonic() - self._looked_s, _LONGEST_STEP_S)
        self._looked_s = time.monotonic()
        self._silent_s = {each: self._silent_s.get(each, 0) + step_s for each in silent}
        return [each for each, silent_s in self._silent_s.items() if silent_s > SILENCE_S]


class EmbeddedWatch:
    """An EmbeddedWatch looks at the embedded Ray's own processes, which every worker needs."""

    def __init__(self, processes: Mapping[str, Popen[bytes]]) -> None:
        self._processes, self._silences = processes, Silences()

    def check(self) -> None:
        """Raises SweepError if one has died, or has been suspended for too long."""
        suspended = []
        for name, process in self._processes.items():
            if (status := process.poll()) is not None:
                raise _gone(f"{name} ended with status {status}")
            if psutil.Process(process.pid).status() == psutil.STATUS_STOPPED:
                suspended.append(name)
        if overdue := self._silences.overdue(suspended):
            raise _gone(f"{overdue[0]} has been suspended for {SILENCE_S:g} s")


def _gone(what: str) -> SweepError:
    return SweepError(f"Ray's {what}. What was measured is stored, and the same command resumes")
