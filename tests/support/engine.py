"""The scheduler and the tuner in the test's own process."""

import time
from typing import NamedTuple

from sweep.inline import run_inline
from sweep.measure.station import Station
from sweep.measure.tuner import Tuner
from sweep.runtimes.cpu import CpuRuntime
from sweep.schedule.scheduler import Scheduler
from sweep.settings import Settings
from sweep.store.tables import read_trials
from sweep.workload.problem import Problem
from sweep.workload.workload import Timing, Workload
from tests.support.scripted import Scripted

SMALL = Problem.create(12, 10, 24)
LEAN = Timing(rotating_bytes=0, workspace_bytes=0)


class Swept(NamedTuple):
    outcomes: dict  # by problem or sequence id
    trials: list
    notices: list

    @property
    def verdict(self):
        (only,) = self.outcomes.values()
        return only

    def of(self, name):
        return [trial for trial in self.trials if trial.key.endswith(f":{name}")]


def workload_of(*problems, timing=LEAN):
    workload = Workload()
    for problem in problems or [SMALL]:
        workload.add(problem, timing)
    return workload


def scripted_station(settings=None, provider=Scripted, **script):
    runtime = CpuRuntime()
    return Station(runtime, [provider(runtime, **{"seed": 0} | script)], settings or Settings())


def sweep_inline(station, workload=None, pasts=None, clock_s=time.monotonic):
    swept = Swept({}, [], [])
    scheduler = Scheduler(workload or workload_of(), station.settings, pasts, clock_s)
    device = station.runtime.device
    scheduler.join("here", device.model, "here", device.compute_units)
    for _, job_id, effects in run_inline(scheduler, Tuner(station), "here"):
        swept.trials.extend(read_trials(effects.trials) if effects.trials else ())
        swept.notices.extend(effects.notices)
        if effects.outcome:
            swept.outcomes[job_id] = effects.outcome
    return swept
