"""How closely --budget holds, through the real command and Ray, on whatever device there is."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pyarrow import parquet

from benchmarks.tables import print_table

WORKLOAD = "{m: 64..2048..64, n: 64..1024..x2, k: 256..2048..x2}"  # 640 problems


def measure(budget_s, workers):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "workload.yaml").write_text(WORKLOAD)
        options = f"workload.yaml -o out --budget {budget_s}s --workers {workers}".split()
        process = subprocess.Popen(
            [sys.executable, "-m", "sweep", "run", *options],
            cwd=scratch,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        joins_s = [time.monotonic() for line in process.stderr if " joins: " in line]
        assert process.wait() == 0
        took_s = time.monotonic() - joins_s[0]
        winners = parquet.read_table(Path(scratch, "out/winners.parquet"))
    tuned = winners.num_rows - winners["solution"].null_count
    return [winners["device"][0], workers, budget_s, f"{took_s:.1f}", tuned]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("budgets_s", nargs="*", type=int, default=[10, 30, 120])
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    print_table(
        ["Device", "Workers", "Budget, s", "First worker to exit, s", "Problems tuned"],
        [measure(budget_s, given.workers) for budget_s in given.budgets_s],
    )


if __name__ == "__main__":
    main()
