"""Run folders from made-up times, and the `sweep` command, in the test's own process."""

import contextlib
import io
import subprocess
import sys
from unittest import mock

from sweep.app.replay import replay
from sweep.app.replay.recording import Recording
from sweep.cli import main
from sweep.core.options import RunOptions


def recording(times, model="gpu", calls=None):
    """`times` has each problem's solutions: samples, or a failure. A timed first is the default."""
    cells = {
        problem: {f"made_up:{name}": cell for name, cell in own.items()}
        for problem, own in times.items()
    }
    firsts = {problem: next(iter(own.items())) for problem, own in cells.items()}
    defaults = {problem: key for problem, (key, cell) in firsts.items() if isinstance(cell, list)}
    return Recording(model, cells, defaults, calls or {})


def replayed(folder, *recordings, **settings):
    with mock.patch.object(replay, "read_recordings", return_value=recordings):
        replay.replay("made-up times", RunOptions(output=str(folder), **settings))
    return folder


def sweep_here(*arguments, status=0):
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["sweep", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as ended:
            assert ended.code == status, stdout.getvalue() + stderr.getvalue()
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())
