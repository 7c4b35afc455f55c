"""The measuring process: `python -m sweep.worker.process CONNECTION_FD WATCH_FD`."""

import ctypes
import gc
import os
import resource
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread

from sweep.errors import InputError, SweepError, describe
from sweep.measure.station import Station
from sweep.measure.tuner import Tuner
from sweep.measure.watch import Watch
from sweep.providers import load_providers
from sweep.providers.absent import Absent
from sweep.providers.generator import Generator
from sweep.runtimes import runtime_class
from sweep.runtimes.discovery import find_devices
from sweep.store.tables import trial_batch
from sweep.tasks import Broken, Fault, Ready, Setup
from sweep.trials import Trial
from sweep.worker.pinning import cores_near, run_on
from sweep.workload.dtypes import numpy_type
from sweep.workload.problem import Problem

_PR_SET_PDEATHSIG = 1


def _open_station(setup: Setup, watch: Watch) -> Station:
    name, devices = find_devices(setup.runtime)
    if name == "cpu" and setup.runtime != "cpu":
        raise SweepError("Ray gave this worker a GPU, but neither HIP nor CUDA sees one")
    if devices != 1:
        raise SweepError(f"this worker was given one GPU but sees {devices}")
    runtime = runtime_class(name)()
    if runtime.device.bus_id:
        run_on(cores_near(runtime.device.bus_id))
    providers = load_providers(setup.settings.providers, runtime, setup.folder, setup.optional)
    return Station(runtime, providers, setup.settings, watch, setup.sharers)


def _builds(station: Station, setup: Setup) -> dict[str, str]:
    """A run that asks for no generated kernels does not hang on their source and compiler."""
    return {
        provider.name: str(provider.build())
        for provider in station.providers
        if not isinstance(provider, Absent)
        if setup.has_spaces or not (isinstance(provider, Generator) and provider.on_standby)
    }


def _serve(connection: Connection, watch: Watch) -> None:
    # pyarrow imports more at its first use, pandas too. That is start-up, not a problem's cost,
    # and can go on while the device is opened.
    importing = Thread(target=trial_batch, args=[Problem.create(1, 1, 1), "", "", [Trial(":", "")]])
    try:
        setup = connection.recv()
        importing.start()
        station = _open_station(setup, watch)
        builds = _builds(station, setup)
    except Exception as error:
        connection.send(Broken(describe(error), users_mistake=isinstance(error, InputError)))
        return
    importing.join()
    if station.settings.budget_s:
        numpy_type("bf16")  # likewise
    connection.send(Ready(station.runtime.device, builds, station.runtime.versions))
    gc.freeze()  # imported modules are no garbage, and need not be searched between tasks
    tuner = Tuner(station)
    while True:
        task, worker = connection.recv()
        try:
            result = tuner.perform(task, worker)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            seen = watch.read()
            where = "" if seen.key else f" (at {frame.filename}:{frame.lineno})"
            result = Fault("crashed", describe(error) + where, seen.key, seen.alone)
        connection.send(result)
        if isinstance(result, Fault):
            return


def main() -> None:
    if sys.platform == "linux":
        # Only the kernel can end a process that is stuck in a driver call when its parent dies.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Dumping a GPU's memory after a fault would take minutes, and fill the disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError):  # the supervisor has gone
        _serve(Connection(int(sys.argv[1])), Watch(int(sys.argv[2])))
    os._exit(0)  # orderly teardown of a faulted GPU context can hang


if __name__ == "__main__":
    main()
