"""This script removes an embedded Ray once its driver has ended in any way: `reaper.py FOLDER`.

Ray's agents and workers linger after a shutdown or a `kill -9`, and with them their GPU memory.
They are known by a variable that holds their scratch folder, which no other process has.
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil

MARK = "GEMM_SWEEP_RAY_FOLDER"
_EXIT_WAIT_S = 5


def _kill_marked(folder: str) -> bool:
    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == folder:
                found = True
                process.kill()
    return found


def main(folder: str) -> None:
    sys.stdin.read()  # ends when the driver closes the pipe, or dies
    deadline_s = time.monotonic() + _EXIT_WAIT_S
    while _kill_marked(folder) and time.monotonic() < deadline_s:
        time.sleep(0.02)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
