"""How fast the driver stores trials, and in how much memory it merges them. The trials are made up.

Each batch is unpickled, passes the scheduler and is written and synced, as in a run. Only Ray's
transport is left out. Each size has a process of its own, for its peak memory.
"""

import argparse
import pickle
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
from pyarrow import parquet

from benchmarks.tables import print_table
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.tables import trial_batch
from sweep.core.trials import ProblemResult, Trial
from sweep.core.workload import Timing, Workload
from sweep.messages import ProblemDecided, StageTimed
from sweep.schedule.scheduler import Scheduler
from sweep.store.folder import open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from sweep.store.merge import merge

BATCH_ROWS, BATCHES_PER_PROBLEM, WORKERS = 1000, 5, 16
MODEL = "AMD Instinct MI300X gfx942 304CU"


def templates():
    """Batches whose names are as long as Tensile's, about 300 characters."""
    rng, problem = random.Random(0), Problem.create(1, 1, 1)

    def trial(index):
        name = "_".join(f"PA{chr(65 + i % 26)}{rng.choice([0, 1, 8, 64])}" for i in range(56))
        return Trial(f"hipblaslt:{name}", "screen", "ok", "", (1.0,), 1, 50.0, False, index)

    return [
        trial_batch(problem, MODEL, "node:gpu0", list(map(trial, range(BATCH_ROWS))))
        for _ in range(BATCHES_PER_PROBLEM)
    ]


def filled(template, problem, rng):
    times_us = rng.uniform(10, 1000, BATCH_ROWS)
    columns = {
        "problem_id": pa.repeat(problem.id, BATCH_ROWS),
        "time_us": pa.array(times_us),
        "samples_us": pa.ListArray.from_arrays(np.arange(BATCH_ROWS + 1), times_us),
    }
    arrays = [columns.get(name, template[name]) for name in template.schema.names]
    return pa.RecordBatch.from_arrays(arrays, schema=template.schema)


def store(workload, folder):
    """Returns the seconds that it took. Making the batches up is included."""
    scheduler, batches, sent = Scheduler(workload, Settings()), templates(), {}
    for number in range(WORKERS):
        scheduler.join(f"gpu{number}", MODEL, number)
    rng, started_s = np.random.default_rng(0), time.perf_counter()
    with closing(JournalWriter(folder.contents, folder.guard)) as journal:
        while not scheduler.done:
            for assignment in scheduler.assign():
                problem = assignment.task.entry.problem
                sent[problem] = number = sent.get(problem, 0) + 1
                result = ProblemResult("hipblaslt:x", 1, 10.0) if number == len(batches) else None
                trials = filled(batches[number - 1], problem, rng)
                report = (
                    ProblemDecided(result, trials=trials) if result else StageTimed(trials=trials)
                )
                model, id, effects = scheduler.receive(
                    assignment, pickle.loads(pickle.dumps(report))
                )
                journal.append(model, id, effects.trials, effects.outcome)
    return time.perf_counter() - started_s


def measure(trials):
    workload = Workload()
    for m in range(trials // (BATCH_ROWS * BATCHES_PER_PROBLEM)):
        workload.add(Problem.create(m + 1, 64, 64), Timing())
    described = describe_sweep([], workload, Settings(), "gpu")
    with tempfile.TemporaryDirectory() as scratch, open_folder(scratch, described) as folder:
        store_s, started_s = store(workload, folder), time.perf_counter()
        merge(folder.contents, workload)
        merge_s = time.perf_counter() - started_s
        assert parquet.read_metadata(Path(scratch, "results.parquet")).num_rows == trials
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [f"{trials:,}", f"{trials / store_s:,.0f}", f"{merge_s:.1f}", f"{peak_gib:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="*", type=int, default=[1, 10], help="of trials")
    rows = []
    for millions in parser.parse_args().millions:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows.append(process.submit(measure, millions * 10**6).result())
    print_table(["Trials", "Stored per second", "Merge, s", "Peak memory, GiB"], rows)


if __name__ == "__main__":
    main()
