"""This module decides which GPUs a run may use, from its options and its input files."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sweep.core.errors import InputError, suggest
from sweep.core.gpus import PRODUCTS, RAY_TYPE_PREFIX
from sweep.core.workload import Hardware
from sweep.runtimes.base import Device

_PRODUCT_OF_TYPE = {
    RAY_TYPE_PREFIX + name: product for product in PRODUCTS.values() for name in product.ray_types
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
    """Returns Ray's types for a name such as MI300X. Other vendors' types are taken as written."""
    short = name.upper().removeprefix(RAY_TYPE_PREFIX.upper())
    found = frozenset(
        each for each in _PRODUCT_OF_TYPE if each.removeprefix(RAY_TYPE_PREFIX).startswith(short)
    )
    if not short or (not found and name.upper().startswith("MI")):
        known = [each.removeprefix(RAY_TYPE_PREFIX) for each in _PRODUCT_OF_TYPE]
        raise InputError("--accelerator", f"{name!r} is not known; {suggest(name, known)}")
    return found or frozenset([name])


class WantedGpu(NamedTuple):
    """A WantedGpu is one kind of GPU that the user asked for."""

    name: str
    types: frozenset[str]  # empty where Ray's names for it are not known


class DeviceFilter:
    """A DeviceFilter says which GPUs a run may use, and which it must use.

    The GPU that an input file names is `required` when no option chooses one, and `overruled` when
    an option does.
    """

    def __init__(
        self,
        archs: Iterable[str] = (),
        accelerators: Iterable[str] = (),
        required: Hardware | None = None,
        overruled: Sequence[Hardware] = (),
    ) -> None:
        self.required, self._overruled = required, overruled
        self._archs = frozenset([required.arch] if required else map(read_arch, archs))
        named = [WantedGpu(name, types_named(name)) for name in accelerators]
        self._types = frozenset[str]().union(*(gpu.types for gpu in named))
        self.asked = [
            gpu._replace(types=frozenset(filter(self.allows_type, gpu.types))) for gpu in named
        ]
        for gpu in self.asked:
            if not gpu.types:
                raise InputError(
                    "--accelerator", f"{gpu.name} does not match --arch; drop one of the two"
                )
        self.asked = self.asked or [
            WantedGpu(arch, frozenset(filter(self.allows_type, _types_of(arch))))
            for arch in sorted(self._archs)
        ]

    def __str__(self) -> str:
        return " or ".join(gpu.name for gpu in self.asked)

    @property
    def names_types(self) -> bool:
        """Says whether --accelerator was given."""
        return bool(self._types)

    def allows_type(self, accelerator: str | None) -> bool:
        """Says whether a node of this type may qualify. An unknown type's arch is checked later."""
        if self._types and accelerator not in self._types:
            return False
        if not (product := _PRODUCT_OF_TYPE.get(accelerator or "")):
            return True
        wanted_units = (self.required and self.required.compute_units) or 0
        return product.compute_units >= wanted_units and self.allows_arch(product.arch)

    def allows_arch(self, arch: str) -> bool:
        return not self._archs or arch in self._archs

    def objection(self, device: Device) -> str:
        """Returns why a device may not be used, as the rest of "it is ...", or "" if it may."""
        if self.required and not _is_such(device, self.required):
            return (
                f"{device.arch} with {device.compute_units} CUs, "
                f"and {self.required.place} asks for {self.required}"
            )
        return "" if self.allows_arch(device.arch) else f"{device.arch}, and --arch asks for {self}"

    def remarks(self, device: Device) -> list[str]:
        """Returns a notice for each overruled file that asks for another GPU than this one."""
        return [
            f"{each.place} asks for {each}, but as the options say, this tunes for {device.model}"
            for each in self._overruled
            if not _is_such(device, each)
        ]


def _types_of(arch: str) -> list[str]:
    return [name for name, product in _PRODUCT_OF_TYPE.items() if product.arch == arch]


def _is_such(device: Device, hardware: Hardware) -> bool:
    return device.arch == hardware.arch and hardware.compute_units in (None, device.compute_units)
