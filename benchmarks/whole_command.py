"""`sweep run` as a user starts it: how long it takes, what it reports, and what holds. Needs a GPU.

    python -m benchmarks.whole_command --repeats 3 --beside OTHER_CHECKOUT -- INPUT... [OPTION...]

Every command starts with an empty kernel cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.held import print_held, winners_of
from benchmarks.tables import print_table
from sweep.analysis.gain import workload_gain
from sweep.store.stored import StoredRun

CHECKOUT = Path(__file__).parents[1]


class Timed(NamedTuple):
    run: StoredRun
    wall_s: float
    first_trial_s: float
    driver_mb: float


def time_command(checkout, arguments, folder):
    search_path = os.pathsep.join(filter(None, [str(checkout), os.environ.get("PYTHONPATH")]))
    changes = {"PYTHONPATH": search_path, "SWEEP_CACHE": f"{folder}-cache"}
    changes["TRITON_CACHE_DIR"] = f"{folder}-triton"
    # Ray's workers import from the working directory first, so that has to be the checkout.
    arguments = [str(Path(each).resolve()) if Path(each).exists() else each for each in arguments]
    command = [sys.executable, "-m", "sweep", "run", *arguments, "-o", str(folder)]
    started_s, peak_bytes = time.time(), 0
    with Path(f"{folder}.log").open("w") as log:
        driver = psutil.Popen(
            command, cwd=checkout, env=os.environ | changes, stdout=log, stderr=subprocess.STDOUT
        )
        while driver.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, driver.memory_info().rss)
            time.sleep(0.02)
    wall_s = time.time() - started_s
    if driver.returncode not in (0, 1) or not (folder / "winners.parquet").exists():
        raise SystemExit(Path(f"{folder}.log").read_text())
    run = StoredRun(str(folder))
    first_s = min(run.results["reported_at"].cast("int64").to_pylist()) / 1e3 - started_s
    print(f"{folder.name}: {wall_s:.1f} s", flush=True)
    return Timed(run, wall_s, first_s, peak_bytes / 1e6)


def print_commands(timed):
    rows = []
    for name, each in timed.items():
        by_id = winners_of(each.run)
        winners = by_id.values()
        answered = sum(bool(row["solution"] and row["validated"]) for row in winners)
        tried = sum(row["solutions_tried"] for row in winners)
        gain = workload_gain(each.run.entries, by_id)
        rows.append(
            [
                *(name, f"{each.wall_s:.1f}", f"{each.first_trial_s:.1f}", f"{each.driver_mb:.0f}"),
                *(f"{answered} of {len(winners)}", f"{tried:,}"),
                f"{gain.speedup:.3f} ({gain.speedup_low:.3f}-{gain.speedup_high:.3f})",
            ]
        )
    titles = "Run", "Command, s", "First trial, s", "Driver, MB", "Validated", "Tried", "Reported"
    print_table(titles, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arguments", nargs="+", help="of sweep run, after --")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--beside", type=Path, help="a checkout of another release")
    parser.add_argument("--exhaustive", action="store_true", help="add a run with that search")
    parser.add_argument("--sample", type=int, help="measure what holds on so many problems, or 0")
    parser.add_argument("-o", type=Path, help="a new folder in which to keep the runs")
    given = parser.parse_args()
    commands = {f"run{n + 1}": (CHECKOUT, given.arguments) for n in range(given.repeats)}
    if given.exhaustive:
        commands["exhaustive"] = CHECKOUT, [*given.arguments, "--search", "exhaustive"]
    if given.beside:
        commands["other"] = given.beside.resolve(), given.arguments
    with tempfile.TemporaryDirectory() as scratch:
        (home := Path(given.o or scratch).resolve()).mkdir(exist_ok=True)
        timed = {name: time_command(*command, home / name) for name, command in commands.items()}
        print_commands(timed)
        if given.sample != 0:
            print_held({name: each.run for name, each in timed.items()}, given.sample)


if __name__ == "__main__":
    main()
