"""This module is the measuring process, which opens one device and runs a supervisor's tasks.

It is started as `python -m sweep.worker.process CONNECTION_FD WATCHDOG_FD`.
"""

import ctypes
import gc
import os
import resource
import signal
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from threading import Thread

from sweep.compiler.toolchains import loaded_libraries
from sweep.core.dtypes import numpy_type
from sweep.core.errors import InputError, SweepError, describe, origin
from sweep.core.problem import Problem
from sweep.core.tables import trial_batch
from sweep.core.trials import Trial
from sweep.messages import Broken, Fault, Ready, Setup
from sweep.providers.loading import load_providers, with_stock_libraries
from sweep.providers.tensile import needs_amd_gpu, start_tensile_providers
from sweep.providers.user_kernels import start_user_kernels
from sweep.runtimes import runtime_class
from sweep.runtimes.discovery import find_devices
from sweep.worker.context import DeviceContext
from sweep.worker.executor import TaskExecutor
from sweep.worker.pinning import cores_near, run_on
from sweep.worker.watchdog import Watchdog

_PR_SET_PDEATHSIG = 1
_VENDOR_LIBRARIES = (
    "libamdhip64.",
    "libhipblaslt.",
    "librocblas.",
    "libhipsparselt.",
    "libcublasLt.",
)


def _open_context(setup: Setup, watchdog: Watchdog) -> DeviceContext:
    name, devices = find_devices(setup.runtime)
    if name == "cpu" and setup.runtime != "cpu":
        raise SweepError("Ray gave this worker a GPU, but neither HIP nor CUDA sees one")
    if devices != 1:
        raise SweepError(f"this worker was given one GPU but sees {devices}")
    runtime = runtime_class(name)()
    if runtime.device.bus_id:
        run_on(cores_near(runtime.device.bus_id))
    providers = load_providers(setup.settings.providers, runtime, setup.user_code, setup.optional)
    if setup.checkout or setup.settings.library:
        if name != "hip":
            raise needs_amd_gpu(setup.settings)
        added = start_tensile_providers(runtime, setup.settings, setup.checkout, watchdog.loading)
        providers = with_stock_libraries(providers, added, runtime)
    providers += start_user_kernels(setup.user_code.kernel_files, runtime)
    return DeviceContext(runtime, providers, setup.settings, watchdog, setup.sharers)


def _builds(context: DeviceContext, setup: Setup) -> dict[str, str]:
    """Returns each provider's library version.

    Generated kernels are left out unless the run asks for them, so that it does not depend on their
    source and compiler.
    """
    return {
        provider.name: str(provider.build())
        for provider in context.providers
        if provider.is_installed
        if not (provider.generates_kernels and provider.joins_unasked)
        or (setup.has_spaces and not provider.records_launches)
    }


def _serve(connection: Connection, watchdog: Watchdog) -> None:
    # pyarrow imports more at its first use, pandas too. That is start-up, not a problem's cost,
    # and can go on while the device is opened.
    importing = Thread(target=trial_batch, args=[Problem.create(1, 1, 1), "", "", [Trial(":", "")]])
    try:
        setup = connection.recv()
        importing.start()
        context = _open_context(setup, watchdog)
        builds = _builds(context, setup)
    except Exception as error:
        connection.send(Broken(describe(error), users_mistake=isinstance(error, InputError)))
        return
    importing.join()
    if context.settings.budget_s:
        numpy_type("bf16")  # likewise
    libraries = tuple(sorted(map(str, loaded_libraries(_VENDOR_LIBRARIES))))
    connection.send(Ready(context.runtime.device, builds, context.runtime.versions, libraries))
    gc.freeze()  # imported modules are no garbage, and need not be searched between tasks
    executor = TaskExecutor(context)
    while True:
        task, worker = connection.recv()
        try:
            reply = executor.perform(task, worker)
        except Exception as error:
            heartbeat = watchdog.read()
            where = "" if heartbeat.key else f" ({origin(error)})"
            fault = heartbeat.blame("crashed", describe(error) + where)
            reply = replace(fault, details=traceback.format_exc())
        connection.send(reply)
        if isinstance(reply, Fault):
            return


def main() -> None:
    if sys.platform == "linux":
        # Only the kernel can end a process that is stuck in a driver call when its parent dies.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Dumping a GPU's memory after a fault would take minutes, and fill the disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError):  # the supervisor has gone
        _serve(Connection(int(sys.argv[1])), Watchdog(int(sys.argv[2])))
    os._exit(0)  # orderly teardown of a faulted GPU context can hang


if __name__ == "__main__":
    main()
