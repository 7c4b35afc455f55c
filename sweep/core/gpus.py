"""This module lists the known GPU architectures and products. docs/results.md has the sources."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Architecture(NamedTuple):
    """An Architecture holds the limits of a GPU that the generated kernel can be compiled for."""

    compute_units: int  # of its usual product
    lds_kib: int  # the most that a workgroup may have
    has_fp8: bool = True


class Product(NamedTuple):
    """A Product is a GPU as sold. One architecture comes in many sizes, clocks and memories."""

    arch: str
    compute_units: int  # unpartitioned
    ray_types: tuple[str, ...] = ()  # Ray's accelerator types for it, after RAY_TYPE_PREFIX
    name_words: str = ""  # in the name that the driver gives it, if they are not the table's key
    memory_tb_per_s: float = 0.0
    tflops: Mapping[str, float] = {}  # the published dense peaks, by kind of arithmetic


def _peaks(half: float, byte: float, f32: float, f64: float, **more: float) -> dict[str, float]:
    return {"16-bit": half, "8-bit": byte, "f32": f32, "f64": f64, **more}


RAY_TYPE_PREFIX = "AMD-Instinct-"
_MI300X = _peaks(1307.4, 2614.9, 163.4, 163.4, xf32=653.7)
_MI300A = _peaks(980.6, 1961.2, 122.6, 122.6, xf32=490.3)
_MI350X = _peaks(2306.9, 4613.7, 144.2, 72.1) | {"4- and 6-bit": 9227.5}
_MI355X = _peaks(2516.6, 5033.2, 157.3, 78.6) | {"4- and 6-bit": 10066.3}
_H100 = _peaks(989.4, 1978.9, 66.9, 66.9, xf32=494.7)
PRODUCTS = {
    "MI210": Product("gfx90a", 104, ("MI210",)),
    "MI250X": Product("gfx90a", 110, ("MI250X", "MI250X-MI250")),
    "MI300A": Product("gfx942", 228, ("MI300A",), "", 5.3, _MI300A),
    "MI300X": Product("gfx942", 304, ("MI300X-OAM", "MI300X-HF"), "", 5.3, _MI300X),
    "MI308X": Product("gfx942", 80, ("MI308X-OAM",)),
    "MI325X": Product("gfx942", 304, ("MI325X-OAM",), "", 6.0, _MI300X),
    "MI350X": Product("gfx950", 256, ("MI350X-OAM",), "", 8.0, _MI350X),
    "MI355X": Product("gfx950", 256, ("MI355X-OAM",), "", 8.0, _MI355X),
    "H100 SXM": Product("sm_90", 132, (), "H100 80GB HBM3", 3.35, _H100),
}

_ARCHITECTURES = {
    "gfx942": Architecture(304, 64),
    "gfx950": Architecture(256, 160),
    **dict.fromkeys(("sm_80", "sm_87"), Architecture(132, 163, has_fp8=False)),
    "sm_86": Architecture(132, 99, has_fp8=False),
    **dict.fromkeys(("sm_90", "sm_100", "sm_103"), Architecture(132, 227)),
}
_OTHER_NVIDIA = Architecture(132, 99)
_FIRST_NVIDIA = 80


def find_architecture(arch: str) -> Architecture | None:
    nvidia = re.fullmatch(r"sm_(\d+)", arch)
    is_recent_nvidia = nvidia and int(nvidia[1]) >= _FIRST_NVIDIA
    return _ARCHITECTURES.get(arch, _OTHER_NVIDIA if is_recent_nvidia else None)


def has_fp8(arch: str) -> bool:
    """Says whether a GPU multiplies fp8: AMD's do from MI300 and RDNA 4 on, NVIDIA's from Ada."""
    if arch.startswith("gfx"):
        return not re.fullmatch(r"gfx(?:[6-8]..|90.|1[01]..)", arch)
    found = find_architecture(arch)
    return bool(found and found.has_fp8)


def has_mx(arch: str) -> bool:
    """Says whether a GPU multiplies MX types: AMD's do from MI350 on, NVIDIA's from Blackwell."""
    return bool(re.fullmatch(r"gfx(?:95|125).|sm_1\d\d", arch))


def fp8_flavour(arch: str) -> str:
    """Returns "fnuz" for MI300, which computes in FNUZ fp8, and "ocp" for everything else."""
    return "fnuz" if arch.startswith("gfx94") else "ocp"
