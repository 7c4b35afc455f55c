"""Ray's names for AMD's GPUs, and how users may abbreviate them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sweep.errors import InputError, suggest

_PREFIX = "AMD-Instinct-"
_ARCH_OF_TYPE = {
    _PREFIX + name: arch
    for arch, names in {
        "gfx90a": "MI210 MI250X MI250X-MI250",
        "gfx942": "MI300A MI300X-OAM MI300X-HF MI308X-OAM MI325X-OAM",
        "gfx950": "MI350X-OAM MI355X-OAM",
    }.items()
    for name in names.split()
}


def read_arch(text: str) -> str:
    arch = text.lower().partition(":")[0]
    if not re.fullmatch(r"gfx[0-9a-f]{3,4}|sm_\d+", arch):
        raise InputError(
            "--arch",
            f"{text!r} is not an architecture; use gfx942 for MI300 or gfx950 for MI355",
        )
    return arch


def types_named(name: str) -> frozenset[str]:
    """Ray's types for a name such as MI300X. Any other vendor's type is taken as written."""
    short = name.upper().removeprefix(_PREFIX.upper())
    found = frozenset(
        each for each in _ARCH_OF_TYPE if each.removeprefix(_PREFIX).startswith(short)
    )
    if not short or (not found and name.upper().startswith("MI")):
        known = [each.removeprefix(_PREFIX) for each in _ARCH_OF_TYPE]
        raise InputError("--accelerator", f"{name!r} is not known; {suggest(name, known)}")
    return found or frozenset([name])


class Pin(NamedTuple):
    """One kind of GPU that the user asked for."""

    name: str
    types: frozenset[str]  # empty where Ray's names for it are not known


class Pins:
    """Which GPUs a sweep may use, and must."""

    def __init__(self, archs: Iterable[str] = (), accelerators: Iterable[str] = ()) -> None:
        self._archs = frozenset(map(read_arch, archs))
        named = [Pin(name, types_named(name)) for name in accelerators]
        self._types = frozenset[str]().union(*(pin.types for pin in named))
        self.asked = [
            pin._replace(types=frozenset(filter(self.allows_type, pin.types))) for pin in named
        ]
        for pin in self.asked:
            if not pin.types:
                raise InputError(
                    "--accelerator", f"{pin.name} does not match --arch; drop one of the two"
                )
        self.asked = self.asked or [
            Pin(arch, frozenset(each for each in _ARCH_OF_TYPE if _ARCH_OF_TYPE[each] == arch))
            for arch in sorted(self._archs)
        ]

    def __str__(self) -> str:
        return " or ".join(pin.name for pin in self.asked)

    def allows_type(self, accelerator: str | None) -> bool:
        """Whether a node of this type may qualify. An unknown type's GPU is asked for its arch."""
        if self._types and accelerator not in self._types:
            return False
        return accelerator not in _ARCH_OF_TYPE or self.allows_arch(_ARCH_OF_TYPE[accelerator])

    def allows_arch(self, arch: str) -> bool:
        return not self._archs or arch in self._archs
