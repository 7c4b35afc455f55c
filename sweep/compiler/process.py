"""This module starts a compiler's child process and talks to it."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from sweep.compiler.code import CompileFailed
from sweep.compiler.toolchains import Toolchain

_SCRIPT = Path(__file__).with_name("child.py")
_MOST_SOURCES = 200  # after which it is replaced, in case its compiler leaks
_EXIT_WAIT_S = 3


class CompilerProcess:
    """A CompilerProcess is the parent's handle on a child that compiles one source at a time."""

    def __init__(self, niceness: int) -> None:
        self._sources = 0
        self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", _SCRIPT, str(theirs.fileno()), str(niceness)],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                # Not a session: Linux shares the CPU evenly among those, whatever their niceness.
                process_group=0,
            )

    @property
    def is_usable(self) -> bool:
        return self._sources < _MOST_SOURCES and self._process.poll() is None

    def compile(self, toolchain: Toolchain, source: bytes, deadline_s: float) -> tuple[bytes, str]:
        """Returns the code, if any, and the log. Raises CompileFailed on a crash or a hang."""
        self._sources += 1
        self._output.truncate(0)
        try:
            self._connection.send((toolchain.name, source, toolchain.arguments))
            if self._connection.poll(deadline_s):
                code, log = self._connection.recv()
                return code, log
            reason = f"it did not finish within {deadline_s:.3g} s"
        except (EOFError, OSError):
            reason = self._crash_reason()
        self.kill()
        raise CompileFailed(reason)

    def _crash_reason(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)
        status = self._process.returncode or 0
        self._output.seek(0)
        last_output = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
        died = -status in signal.valid_signals()
        how = signal.strsignal(-status) if died else f"exit status {status}"
        return ": ".join([f"it crashed ({how})", *last_output])

    def kill(self) -> None:
        """Kills the process. This is safe while another thread waits for it."""
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_WAIT_S)

    def close(self) -> None:
        self.kill()
        self._connection.close()
        self._output.close()
