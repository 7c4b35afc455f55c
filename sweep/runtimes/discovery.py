"""This module finds which GPUs this machine has, and whether their software works."""

import os
from pathlib import Path

from sweep.core.errors import SweepError
from sweep.runtimes import runtime_class

GPU_RUNTIMES = ("hip", "cuda")
VISIBILITY_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

_DRIVER_FILES = {"hip": Path("/dev/kfd"), "cuda": Path("/dev/nvidiactl")}
# Vendor and class of data-centre cards, which show on the bus even without a driver.
_PCI_SIGNATURES = {"hip": ("0x1002", "0x1200"), "cuda": ("0x10de", "0x0302")}
_PCI_DEVICES = Path("/sys/bus/pci/devices")


def has_hardware(runtime: str) -> bool:
    vendor, device_class = _PCI_SIGNATURES[runtime]
    return _DRIVER_FILES[runtime].exists() or any(
        (device / "vendor").read_text().startswith(vendor)
        and (device / "class").read_text().startswith(device_class)
        for device in _PCI_DEVICES.glob("*")
    )


def _why_none(runtime: str) -> str:
    driver_file = _DRIVER_FILES[runtime]
    if not driver_file.exists():
        return f"{driver_file} is missing; load the driver, or pass the device into the container"
    if not os.access(driver_file, os.R_OK | os.W_OK):
        return f"you may not open {driver_file}; join the groups render and video, and log in again"
    chosen = [f"{name}={os.environ[name]}" for name in VISIBILITY_VARIABLES if name in os.environ]
    return f"check {' and '.join(chosen)}" if chosen else "check the driver's messages in dmesg"


def count_gpus(runtime: str) -> int:
    """Returns the number of GPUs. If there is none, raises a SweepError that gives the remedy."""
    if devices := runtime_class(runtime).device_count():
        return devices
    raise SweepError(f"{runtime} sees no GPU: {_why_none(runtime)}")


def find_devices(requested: str) -> tuple[str, int]:
    """Returns the runtime to use and its device count. `auto` takes the CPU only without a GPU."""
    if requested != "auto":
        return requested, 1 if requested == "cpu" else count_gpus(requested)
    hidden = any(os.environ.get(name) in ("", "-1") for name in VISIBILITY_VARIABLES)
    faults = []
    for runtime in GPU_RUNTIMES:
        try:
            return runtime, count_gpus(runtime)
        except SweepError as error:
            if has_hardware(runtime) and not hidden:
                faults.append(str(error))
    if faults:
        raise SweepError(
            f"this machine has a GPU, but {faults[0]}. `sweep doctor` tells more, "
            "and --device cpu runs without it"
        )
    return "cpu", 1
