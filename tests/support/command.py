"""Runs the real `sweep` command, and reads what it leaves."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pyarrow import parquet

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("SWEEP_SHARED", ROOT.parent / "shared"))
NO_SHARED_FOLDER = "there is no folder of other people's files"
SWEEP = [sys.executable, "-m", "sweep"]
PATH_WITH_VENV = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def environment(**changes):
    """For child processes: they can import `tests`, and cannot reach beyond loopback."""
    folders = [ROOT / "tests/support/offline", ROOT, os.environ.get("PYTHONPATH")]
    search_path = os.pathsep.join(str(folder) for folder in folders if folder)
    return os.environ | {"PYTHONPATH": search_path} | {k: str(v) for k, v in changes.items()}


def with_site(folder):
    """The variable with which a child process can also import from this folder."""
    return {"PYTHONPATH": f"{environment()['PYTHONPATH']}{os.pathsep}{folder}"}


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


def start_sweep(*arguments, env=None, **options):
    return subprocess.Popen(
        [*SWEEP, *map(str, arguments)],
        env=environment(**(env or {})),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """Wait for a command, and require its exit status. A traceback is never right."""
    try:
        stdout, stderr = process.communicate()
    finally:
        process.kill()
    assert process.returncode == status, stdout + stderr
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def sweep(*arguments, status=0, **options):
    return finish(start_sweep(*arguments, **options), status)


def rows(folder, table):
    """`table` is "winners" or "results"."""
    return parquet.read_table(Path(folder, f"{table}.parquet")).to_pylist()


def wait_for(condition, what, limit_s=120):
    deadline_s = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def shared(name):
    """Other people's files lie beside the checkout, and are never copied into it."""
    if not SHARED.is_dir():
        pytest.skip(f"{NO_SHARED_FOLDER}: {SHARED}")
    if not (SHARED / name).exists():
        pytest.skip(f"{SHARED / name} is absent")
    return SHARED / name
