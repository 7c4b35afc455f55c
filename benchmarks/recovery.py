"""How long after a fault is noticed a new measuring process is ready on the same device."""

import os
import time
from contextlib import closing

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.workload import Entry, Timing
from sweep.messages import Fault, RetryFault, Setup
from sweep.runtimes.discovery import find_devices
from sweep.worker.supervisor import Supervisor
from tests.support.scripted import NAME, script


def main():
    runtime, _ = find_devices("auto")
    provider, faults = "tests.support.gpu_faults:Faulty", ["faulty:traps", "faulty:overruns"]
    if runtime == "cpu":
        provider, faults = NAME, ["scripted:aborts", "scripted:hangs"]
        os.environ.update(script(solutions={"aborts": 1, "hangs": 1}))
    entry = Entry(Problem.create(128, 128, 128), Timing(rotating_bytes=0))
    settings = Settings(providers=(provider,), launch_timeout_s=1)
    with closing(Supervisor(Setup(runtime, settings), {})) as supervisor:
        noticed_s, replace = [], supervisor._replace
        supervisor._replace = lambda: (noticed_s.append(time.monotonic()), replace())
        for key in faults:
            fault = supervisor.perform(RetryFault(entry, suspect=key), "")
            assert isinstance(fault, Fault) and fault.suspect == key, fault
            model = supervisor.ready().device.model
            print(f"{model}: ready {time.monotonic() - noticed_s[-1]:.1f} s after {key}")


if __name__ == "__main__":
    main()
