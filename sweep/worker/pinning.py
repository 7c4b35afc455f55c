"""This module gives a process exactly one GPU, and the cores nearest to it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

_HIP, _CUDA = "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def visible_devices(environment: Mapping[str, str], runtime: str, devices: int) -> list[str]:
    """Returns how each device that the runtime sees is written in its visibility variable."""
    # HIP falls back on CUDA's variable, and numbers within what ROCR_VISIBLE_DEVICES leaves.
    listed = (runtime == "hip" and environment.get(_HIP)) or environment.get(_CUDA)
    if not listed:
        return list(map(str, range(devices)))
    return listed.replace(" ", "").split(",")[:devices]


def visibility(devices: str) -> dict[str, str]:
    """Returns both variables, since Ray reads whichever it guesses right and HIP reads either."""
    return {_HIP: devices, _CUDA: devices}


def device_for_ray_id(
    ray_id: str, actor: Mapping[str, str], node: Mapping[str, str], ray_sees_amd: bool = False
) -> str:
    """Returns the device that Ray means, given the environments of the actor and of its node.

    Where Ray did not recognise AMD GPUs, it narrows CUDA_VISIBLE_DEVICES and leaves
    HIP_VISIBLE_DEVICES as it was. Its id is then a position in the latter.
    """
    hip_devices = actor.get(_HIP, "").replace(" ", "").split(",")
    if hip_devices in ([""], [ray_id]):
        return ray_id
    if ray_sees_amd:
        return ray_id  # it was told not to narrow the list, and its id is one of the list's
    cuda_devices = node.get(_CUDA, "").split(",")
    if ray_id not in cuda_devices and not ray_id.isdigit():
        return ray_id  # a UUID means the same in either variable
    position = cuda_devices.index(ray_id) if ray_id in cuda_devices else int(ray_id)
    return hip_devices[position] if position < len(hip_devices) else "-1"


def cores_near(bus_id: str, pci_devices: Path = Path("/sys/bus/pci/devices")) -> set[int]:
    cores: set[int] = set()
    with suppress(OSError):
        for part in (pci_devices / bus_id / "local_cpulist").read_text().replace(",", " ").split():
            first, _, last = part.partition("-")
            cores.update(range(int(first), int(last or first) + 1))
    return cores


def run_on(cores: set[int]) -> None:
    """Moves every thread, the runtime's too, to those of the cores that this process may use."""
    process = psutil.Process()
    if usable := cores and sorted(cores.intersection(process.cpu_affinity())):
        for thread in process.threads():
            with suppress(psutil.Error):
                psutil.Process(thread.id).cpu_affinity(usable)
