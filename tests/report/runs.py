"""This module writes run folders with made-up times."""

import base64
import gzip
import json
import re
from contextlib import closing, contextmanager

from sweep.core.options import Settings
from sweep.core.tables import trial_batch
from sweep.core.trials import ProblemResult, Trial
from sweep.core.workload import Timing, Workload
from sweep.messages import Ready
from sweep.runtimes.base import Device
from sweep.store.folder import open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep

MI300X = Device("hip", "AMD Instinct MI300X", "gfx942", 304, 1)
CPU = Device("cpu", "x86_64 CPU", "x86_64", 1, 1)


def workload_with(calls):
    workload = Workload()
    for problem, number in calls.items():
        workload.add(problem, Timing(), number)
    return workload


def won(default_us, time_us, name="tile=64x64,stages=1", noise=0.0, **more):
    gain = default_us / time_us
    interval = gain * (1 - noise), gain * (1 + noise)
    more = {"solutions": 24, "tried": 24, "validated": True} | more
    return ProblemResult(
        f"p:{name}", None, time_us, "p:d", None, default_us, gain, *interval, **more
    )


def screened(default_us, best_us):
    """Returns 24 trials. The tile's rows decide their time, and the stages do not."""
    return [
        Trial(
            f"p:tile={rows}x64,stages={stages}",
            "screen",
            samples_us=(1.01 * best_us * rows / 64,),
            baseline_us=default_us,
        )
        for rows in (64, 128, 256)
        for stages in range(8)
    ]


@contextmanager
def recording(path, workload, inputs=("in.log",)):
    """Yields the open folder, and a function that stores one job's trials and outcome."""
    with open_folder(str(path), describe_sweep(inputs, workload, Settings(), "gpu")) as folder:

        def store(job, trials, outcome, device=MI300X, worker="node:gpu0"):
            folder.manifest.add_worker(worker, Ready(device, {"p": "1"}, {}), None)
            batch = trial_batch(job, device.model, worker, trials) if trials else None
            with closing(JournalWriter(folder.contents, folder.guard)) as journal:
                journal.append(device.model, job.id, batch, outcome)

        yield folder, store


def read_report(path):
    """Returns the page's own words, and its script's data."""
    text, _, rest = path.read_text().partition('<script id="data" type="application/gzip">')
    data = json.loads(gzip.decompress(base64.b64decode(rest.partition("<")[0])))
    return " ".join(re.sub(r"<[^>]*>", " ", text.partition("<body>")[2]).split()), data
