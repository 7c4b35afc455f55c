"""This module turns Ctrl-C and SIGTERM into a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType


class Interrupts:
    """Interrupts is a context manager that sets `received` when a signal to stop arrives."""

    def __init__(self) -> None:
        self.received = False
        self._is_deferring = self._is_due = False
        numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
        if threading.current_thread() is not threading.main_thread():
            numbers = []
        self._before = {number: signal.getsignal(number) for number in numbers}
        if self._before.get(signal.SIGHUP) == signal.SIG_IGN:
            del self._before[signal.SIGHUP]  # under nohup

    def listen(self) -> None:
        for number in self._before:
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received and number == signal.SIGINT:
            if not self._is_deferring or self._is_due:
                raise KeyboardInterrupt  # a second Ctrl-C stops at once; the folder survives it
            self._is_due = True
        self.received = True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Holds a second Ctrl-C back until the block ends. A third still stops it at once."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        if self._is_due:
            raise KeyboardInterrupt

    def __enter__(self) -> "Interrupts":
        self.listen()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)
