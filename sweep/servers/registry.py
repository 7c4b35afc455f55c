"""This module lists the servers, and works out what each calls a GPU."""

import re
from contextlib import suppress
from pathlib import Path

from sweep.servers.aiter import Aiter
from sweep.servers.files import AITER, SGLANG, VLLM
from sweep.servers.installation import Server
from sweep.servers.sglang import Sglang
from sweep.servers.vllm import Vllm

SERVERS: dict[str, type[Server]] = {VLLM: Vllm, SGLANG: Sglang, AITER: Aiter}
_IDENTITY = re.compile(r".* by Triton (?P<triton>\S+) for (?P<device>\S*)")


def server_for(name: str, arch: str, device_name: str, bus_id: str = "") -> Server:
    """Returns a server's program for the GPU that its driver calls `device_name`."""
    server = SERVERS[name](arch, re.sub(r"[\s/]+", "_", device_name))
    if name == VLLM and arch.startswith("gfx") and bus_id:
        # vLLM names some of AMD's GPUs by their PCI id.
        with suppress(OSError, ImportError, AttributeError, KeyError):
            pci_id = Path("/sys/bus/pci/devices", bus_id, "device").read_text().strip()
            names = server.installed.module("vllm.platforms.rocm")._ROCM_DEVICE_ID_NAME_MAP
            return Vllm(arch, names[pci_id])
    return server


def triton_and_device(identity: str) -> tuple[str, str]:
    """Returns Triton's version and the device's name from a run's record of a server's build."""
    found = _IDENTITY.fullmatch(identity)
    assert found
    return found["triton"], found["device"]
