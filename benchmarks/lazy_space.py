"""The time and memory that a space of 10^8 solutions costs, each step in a process of its own."""

import os
import subprocess
import sys
import time

from benchmarks.tables import print_table

PLAN = "-m sweep plan --size 64x64x64 --provider tests.support.scripted:Bowl"
PROPOSE = """
from sweep import Problem
from sweep.search.transfer import TransferHistory
from sweep.search.search import Search
from sweep.search.space import Space
from sweep.core.options import Settings
from tests.support.scripted import Bowl

space, settings = Space((), {"bowl": Bowl.grid.names}), Settings(max_trials=10_000)
search = Search("random", Problem.create(64, 64, 64), space, settings, TransferHistory())
assert len(search.next_batch()) == 10_000
"""


def measure(*arguments):
    started_s = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - started_s:.2f}", f"{usage.ru_maxrss * 1024 / 1e6:.0f}"


if __name__ == "__main__":
    print_table(
        ["Step", "Seconds", "Peak memory, MB"],
        [["sweep plan", *measure(*PLAN.split())], ["drawing 10,000", *measure("-c", PROPOSE)]],
    )
