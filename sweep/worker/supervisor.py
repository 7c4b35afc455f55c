"""This module keeps a measuring process running, whatever its kernels do."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from typing import Any

from sweep.messages import Broken, Fault, Ready, Reply, Setup, Task, TaskResult
from sweep.worker.watchdog import SIZE_BYTES, Watchdog

LOST_AT_START = "while starting"  # opens the reason when the process crashed or hung
_POLL_S = 0.05
_START_TIMEOUTS = 30
# A killed process ends once the driver has stopped its kernels. Until then they disturb the next.
_EXIT_WAIT_S = 3
_LAST_OUTPUT_BYTES, _LAST_OUTPUT_LINES = 2000, 3
_NOT_WORDS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f]")  # colours and controls
_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# One thread each, so that CPU workers neither compete nor differ.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Supervisor:
    """A Supervisor runs tasks in a measuring process, and replaces one that dies or is overdue.

    Use it from one thread only, since the process is tied to the thread that started it.
    """

    def __init__(self, setup: Setup, environment: Mapping[str, str]) -> None:
        self._setup = setup
        search_path = {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._environment = {**os.environ, **_ONE_THREAD, **search_path, **environment}
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        # Without this, a write after a truncation would land at the old offset, behind NULs.
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        self._watchdog_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._watchdog_file.truncate(SIZE_BYTES)
        self._watchdog = Watchdog(self._watchdog_file.fileno())
        self._first: Ready | None = None
        self._spawn()

    def _spawn(self) -> None:
        self._ready: Ready | None = None
        self._connection, theirs = Pipe()
        descriptors = (theirs.fileno(), self._watchdog_file.fileno())
        self._process = subprocess.Popen(
            [sys.executable, "-m", "sweep.worker.process", *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            env=self._environment,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is for the driver to handle
        )
        theirs.close()
        self._send(self._setup)

    def ready(self) -> Ready | Broken:
        """Waits for the process to start. After a failure, the next call tries again."""
        if self._ready:
            return self._ready
        self._expect_start()
        reply: Ready | Broken | Fault = self._reply()
        if isinstance(reply, Fault):
            reply = Broken(f"{LOST_AT_START}, {reply.reason}")
        elif isinstance(reply, Ready) and reply != (self._first or reply):
            reply = Broken("its device or libraries changed during the run")
        if isinstance(reply, Ready):
            self._ready = self._first = reply
        else:
            self._replace()
        return reply

    def perform(self, task: Task, worker: str) -> Reply:
        if isinstance(state := self.ready(), Broken):
            return state
        self._output.truncate(0)
        self._expect_start()
        self._send((task, worker))
        reply: TaskResult | Fault = self._reply()
        if isinstance(reply, Fault) or reply.ends_process:
            self._replace()
        return reply

    def _expect_start(self) -> None:
        self._watchdog.expect(None, _START_TIMEOUTS * self._setup.settings.launch_timeout_s)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # a dead process shows when its reply is awaited
            self._connection.send(message)

    def _reply(self) -> Any:
        overdue_before = False
        while not self._connection.poll(_POLL_S):
            if self._process.poll() is not None and not self._connection.poll():
                return self._post_mortem()  # something that it started still holds the pipe
            heartbeat = self._watchdog.read()
            # Seen twice, since the heartbeat may have been read while it was being written.
            if heartbeat.overdue and overdue_before:
                reason = f"it did not finish within {heartbeat.allowance_s:.3g} s"
                return heartbeat.blame("timed_out", reason)
            overdue_before = heartbeat.overdue
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            return self._post_mortem()

    def _post_mortem(self) -> Fault:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)
        status, heartbeat = self._process.returncode or 0, self._watchdog.read()
        reason = f"the process exited with status {status}"
        if -status in signal.valid_signals():
            reason = f"the process died of signal {-status} ({signal.strsignal(-status)})"
        if last_output := self._last_output():
            reason += f": {last_output}"
        return replace(heartbeat.blame("crashed", reason), from_outside=-status in _OUTSIDE_SIGNALS)

    def _last_output(self) -> str:
        """Returns the process's last lines, since ROCm names the fault there before it aborts."""
        size_bytes = self._output.seek(0, os.SEEK_END)
        self._output.seek(max(size_bytes - _LAST_OUTPUT_BYTES, 0))
        lines = _NOT_WORDS.sub("", self._output.read().decode(errors="replace")).splitlines()
        return " | ".join([line.strip() for line in lines if line.strip()][-_LAST_OUTPUT_LINES:])

    def _end_process(self) -> None:
        self._connection.close()
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)

    def _replace(self) -> None:
        self._end_process()
        self._spawn()

    def close(self) -> None:
        self._end_process()
        self._output.close()
        self._watchdog_file.close()
