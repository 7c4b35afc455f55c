"""The report's size, and the time to write and to open it, for made-up runs.

python -m benchmarks.report
python -m benchmarks.report 5000 --failing 0.9
"""

import argparse
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.tables import print_table
from sweep.app.lifecycle import write_results
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.tables import trial_batch
from sweep.core.trials import ProblemResult, Trial
from sweep.core.workload import Timing, Workload
from sweep.messages import Ready
from sweep.report.console import make_console
from sweep.report.page import render_report
from sweep.report.progress import Progress
from sweep.runtimes.base import Device
from sweep.store.folder import open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from sweep.store.merge import REPORT
from sweep.store.stored import StoredRun
from tests.support.browser import chromium, opened_report

DEVICE = Device("hip", "AMD Instinct MI300X", "gfx942", 304, 1)
WORKERS, LIBRARY_SOLUTIONS = 16, 5000


def library(rng):
    """Trials whose names are as long as Tensile's, about 300 characters."""
    parameters = [f"P{first}{second}" for first in "ABCDEFG" for second in "ABCDEFGH"]
    names = (
        "_".join(f"{each}{rng.choice([0, 1, 8, 64])}" for each in parameters)
        for _ in range(LIBRARY_SOLUTIONS)
    )
    trials = [Trial(f"hipblaslt:{name}", "screen", samples_us=(1.0,)) for name in names]
    return trial_batch(Problem.create(1, 1, 1), DEVICE.model, "", trials)


def failures(noise, solutions, failing):
    """Returns statuses and reasons. A fifth of the failures are wrong, each by its own amount."""
    statuses, reasons = ["ok"] * solutions, [""] * solutions
    for at in np.flatnonzero(noise.random(solutions) < failing):
        if noise.random() < 0.2:
            statuses[at], reasons[at] = "wrong", f"its result is off by {noise.lognormal():.6g}"
        else:
            statuses[at] = "unsupported"
            reasons[at] = f"it needs {2 ** noise.integers(6, 12)} MiB of workspace"
    return {"status": pa.array(statuses), "reason": pa.array(reasons)}


def make_run(location, problems, solutions, failing):
    rng, noise, workload = random.Random(0), np.random.default_rng(0), Workload()
    while len(workload.entries) < problems:
        sizes = [round(2 ** rng.uniform(4, 14)) for _ in range(3)]
        workload.add(Problem.create(*sizes, "bf16"), Timing(), rng.randint(1, 1000))
    template = library(rng)
    with open_folder(location, describe_sweep([], workload, Settings(), "gpu")) as folder:
        for number in range(WORKERS):
            folder.manifest.add_worker(f"gpu{number}", Ready(DEVICE, {}, {}), None)
        with closing(JournalWriter(folder.contents, folder.guard)) as journal:
            for number, problem in enumerate(workload.entries):
                rows = template.take(noise.choice(LIBRARY_SOLUTIONS, solutions, replace=False))
                best_us = 5 + problem.flops / 6e8 + problem.elements / 2e6
                gain = rng.uniform(1.02, 1.4)
                # Times follow the names' lengths, so that there are parameters to find.
                lengths = pc.utf8_length(rows["solution"]).to_numpy()
                slowdowns = 1.1 ** (lengths - lengths.min()) * noise.uniform(1, 1.1, solutions)
                own = {
                    "problem_id": pa.repeat(problem.id, solutions),
                    "worker": pa.repeat(f"gpu{number % WORKERS}", solutions),
                    "time_us": best_us * slowdowns,
                    "yardstick_us": pa.repeat(best_us * gain, solutions),
                    "reported_at": number * 100 + np.arange(solutions),
                    **failures(noise, solutions, failing),
                }
                columns = [own.get(name, rows[name]) for name in rows.schema.names]
                winner, default = (f"hipblaslt:{rows['solution'][at]}" for at in (0, 1))
                result = ProblemResult(
                    *(winner, 0, best_us, default, 1, best_us * gain),
                    *(gain, gain * 0.99, gain * 1.01),
                    solutions=solutions,
                    tried=solutions,
                )
                batch = pa.record_batch(columns, schema=rows.schema)
                journal.append(DEVICE.model, problem.id, batch, result)
        write_results(folder, workload, Progress(make_console()))


def write(location):
    """In a fresh process, so that imports count."""
    run, started_s = StoredRun(location), time.perf_counter()
    Path(location, REPORT).write_bytes(render_report(run))
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{time.perf_counter() - started_s:.2f}", f"{peak_gib:.2f}"


def filtering_s(page):
    """Returns the time to choose a status, and then to search the failures for a word."""
    started_s = time.perf_counter()
    page.select_option("#status", index=1)
    page.fill("#failures input[type=search]", "paa64")
    return time.perf_counter() - started_s


def measure(problems, solutions, failing):
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process,
    ):
        process.submit(make_run, scratch, problems, solutions, failing).result()
        written, page = process.submit(write, scratch).result(), Path(scratch, REPORT)
        with chromium() as browser:
            started_s = time.perf_counter()
            with opened_report(browser, page) as opened:
                opening_s = time.perf_counter() - started_s
                filtering = f"{filtering_s(opened):.1f}" if failing else ""
        sizes = f"{problems:,}", f"{problems * solutions:,}", f"{failing:.0%}"
        size_mb = f"{page.stat().st_size / 1e6:.1f}"
    return [*sizes, size_mb, *written, f"{opening_s:.1f}", filtering]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", type=int, default=[5, 5000])
    parser.add_argument("--solutions", type=int, default=400, help="for each problem")
    parser.add_argument("--failing", type=float, default=0.1, help="the share of trials that fail")
    arguments = parser.parse_args()
    print_table(
        [
            *("Problems", "Trials", "Failing", "Size, MB", "Writing, s", "Peak memory, GiB"),
            *("Opening, s", "Filtering, s"),
        ],
        [measure(each, arguments.solutions, arguments.failing) for each in arguments.problems],
    )


if __name__ == "__main__":
    main()
