"""This script runs a command, and ends it with all its children when standard input closes.

So a generator does not outlive a caller that was killed: `python launcher.py SCRATCH COMMAND...`.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_NICENESS = 10  # a tenth of a core that the driver or a measuring process wants too


def main(scratch: str, command: list[str]) -> None:
    os.nice(_NICENESS)
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    abandoned = threading.Event()

    def end() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def watch_caller() -> None:
        os.read(sys.stdin.fileno(), 1)
        abandoned.set()
        end()

    threading.Thread(target=watch_caller, daemon=True).start()
    status = process.wait()
    end()
    if abandoned.is_set():
        shutil.rmtree(scratch, ignore_errors=True)
    if status < 0:
        print(f"it died of signal {-status} ({signal.strsignal(-status)})")
    sys.exit(1 if status else 0)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
