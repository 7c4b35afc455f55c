"""This module decides where a sweep runs: on which cluster, or on which local devices."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

import psutil

from sweep.core.errors import InputError, SweepError
from sweep.core.options import RunOptions
from sweep.core.units import count
from sweep.core.workload import Workload
from sweep.runtimes.discovery import find_devices
from sweep.schedule.device_filter import DeviceFilter
from sweep.worker.pinning import visible_devices

if TYPE_CHECKING:
    from actors import session as session
else:
    session = import_module("sweep.app.actors.session")

Notify = Callable[[str], None]

_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set by `ray job submit` alone
_MOST_CPU_WORKERS_UNASKED = 8


def choose_gpus(workload: Workload, options: RunOptions) -> DeviceFilter:
    """Returns the GPUs that the options ask for or, without such options, a file's ARCH."""
    hardware = list({str(each): each for each in workload.file_settings.hardware}.values())
    if options.device != "auto" or options.arch or options.accelerator:
        return DeviceFilter(options.arch, options.accelerator, overruled=hardware)
    if len(hardware) > 1:
        raise InputError(
            hardware[1].place,
            f"this asks for {hardware[1]}, and {hardware[0].place} for {hardware[0]}; "
            "run them apart, or choose the GPUs with --arch or --device",
        )
    return DeviceFilter(required=hardware[0] if hardware else None)


def cluster_address(address: str | None) -> str | None:
    """Returns the cluster that this process is told to use, or already belongs to."""
    if address:
        return address
    if _JOB_VARIABLE in os.environ:
        return os.environ.get("RAY_ADDRESS", "auto")
    return "auto" if "ray" in sys.modules and sys.modules["ray"].is_initialized() else None


def place(
    options: RunOptions, device_filter: DeviceFilter, notify: Notify
) -> session.ClusterConfig:
    """Returns the cluster to attach to, or the devices for an embedded Ray."""
    runtime: str = options.device
    workers, devices = options.workers, list[str]()
    if not (address := cluster_address(options.address)):
        if options.accelerator:
            message = "selects nodes of a cluster; on one machine use --arch"
            raise InputError("--accelerator", message)
        runtime, workers, devices = _local_devices(options, device_filter, notify)
    if runtime == "cpu" and device_filter.asked:
        raise SweepError(
            f"{device_filter} is asked for, but this would run on the CPU; "
            "drop --arch, or run where that GPU is"
        )
    return session.ClusterConfig(address, runtime, workers, devices, device_filter, options.wait_s)


def _local_devices(
    options: RunOptions, device_filter: DeviceFilter, notify: Notify
) -> tuple[str, int, list[str]]:
    """Returns the runtime, the number of workers, and each worker's GPU."""
    runtime, found = find_devices(options.device)
    if (required := device_filter.required) and runtime != "hip":
        raise InputError(
            required.place,
            f"ARCH asks for {required}, but this machine has no AMD GPU; run where there is "
            f"one, or give --device {runtime} to tune for what is here",
        )
    if runtime == "cpu":
        if options.device == "auto":
            notify("no GPU was found, so this runs on the CPU through numpy")
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else psutil.cpu_count() or 1
        workers = options.workers or min(max(cores // 2, 1), _MOST_CPU_WORKERS_UNASKED)
        if workers > cores:
            notify(
                f"{workers} workers share {count(cores, 'core')}, so their times disturb each other"
            )
        return runtime, workers, []
    workers, names = options.workers or found, visible_devices(os.environ, runtime, found)
    if workers > found:
        notify(f"{workers} workers share {count(found, 'GPU')}, so their times disturb each other")
    return runtime, workers, [names[number % found] for number in range(workers)]
