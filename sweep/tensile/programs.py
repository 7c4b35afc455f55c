"""This module runs one of Tensile's programs, which may crash or hang."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_POLL_S = 0.25
_KEPT_OUTPUT_BYTES, _LONGEST_REASON = 100_000, 300
_COMPLAINT = re.compile(r"^.*(?:FATAL|\w*Error\b|\w+Exception\b|error:|died of signal).*", re.M)


class ProgramFailed(Exception):
    """ProgramFailed reports that a program crashed, hung, or left nothing usable."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class Limits(NamedTuple):
    """Limits say when a program counts as hung. Both generators print their progress."""

    silent_s: float
    total_s: float


def _last_complaint(output: str) -> str:
    lines = _COMPLAINT.findall(output) or output.strip().splitlines() or ["it printed nothing"]
    return " ".join(lines[-1].split())[:_LONGEST_REASON]


def run_program(name: str, command: Sequence[str], scratch: Path, limits: Limits) -> None:
    """Runs the command in `scratch`, or raises ProgramFailed. A hang also removes that folder."""
    launcher = sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py"))
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [*launcher, str(scratch), *command],
            stdin=subprocess.PIPE,  # leaving the block closes it, which ends the command
            stdout=log,
            stderr=log,
            cwd=scratch,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "TMPDIR": str(scratch)},
            start_new_session=True,  # Ctrl-C is for the driver to handle
        ) as process,
    ):
        started_s = heard_s = time.monotonic()
        size_bytes = 0
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
            now_s, printed_bytes = time.monotonic(), os.fstat(log.fileno()).st_size
            if printed_bytes > size_bytes:
                heard_s, size_bytes = now_s, printed_bytes
            if now_s - heard_s > limits.silent_s or now_s - started_s > limits.total_s:
                raise ProgramFailed(f"{name} hangs (--build-timeout is {limits.silent_s:g} s)")
        if process.returncode:
            log.seek(max(log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES, 0))
            output = log.read().decode(errors="replace")
            raise ProgramFailed(f"{name} fails: {_last_complaint(output)}", output)
