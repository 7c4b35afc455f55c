"""This module lists the Tensile parameters that shape our kernel, and the values they take."""

from collections.abc import Mapping
from difflib import get_close_matches

from sweep.core.kernel_spaces import Setting
from sweep.kernels.targets import Target

AUTO = -1
_MOST = 2**20

# Name -> the default, and the least and the greatest value.
_NUMBERS = {
    "DepthU": (AUTO, -3, 4096),
    "PrefetchGlobalRead": (1, 0, 16),
    "PrefetchLocalRead": (1, 0, _MOST),
    "1LDSBuffer": (0, AUTO, 1),
    "DirectToLds": (0, 0, 3),
    "LocalReadVectorWidth": (AUTO, AUTO, 64),
    "StoreVectorWidth": (AUTO, AUTO, 64),
    "TransposeLDS": (AUTO, AUTO, 2),
    "GlobalSplitU": (1, AUTO, _MOST),
    "StreamK": (0, 0, 3),
    "StreamKXCCMapping": (0, 0, 64),
    "WorkGroupMapping": (8, -_MOST, _MOST),
    "WorkGroupMappingXCC": (1, AUTO, 64),
    "WorkGroupMappingXCCGroup": (AUTO, AUTO, _MOST),
    "StaggerU": (32, 0, 1024),
    "StaggerUStride": (256, AUTO, _MOST),
    "StaggerUMapping": (0, 0, 4),
}
# These are given for A, for B, or without a letter for both.
_PER_SIDE = {
    "VectorWidth": (AUTO, AUTO, 64),
    "GlobalReadVectorWidth": (AUTO, -2, 64),
    "LdsPad": (AUTO, AUTO, 256),
    "LdsBlockSizePerPad": (AUTO, AUTO, _MOST),
    "WaveSeparateGlobalRead": (0, 0, 2),
}
_NUMBERS |= {name + side: rule for name, rule in _PER_SIDE.items() for side in ("A", "B", "")}
# Name -> the default, and the lengths that it may have.
_LISTS = {
    "WorkGroup": ((16, 16, 1), (3,)),
    "ThreadTile": ((4, 4), (2,)),
    "MatrixInstruction": ((), (0, 4, 9)),
}


class Rejected(Exception):
    """Rejected means that a combination of parameters gives no kernel.

    Equal reasons are counted together, so a reason names no size.
    """


def why_no_effect(name: str, target: Target) -> str | None:
    if name == "DirectToLds" and target.is_amd:
        return "on AMD GPUs our loads pass through registers"
    if name in _NUMBERS or name in _LISTS:
        return None
    if name.startswith("Assert"):
        return "our kernel takes any size"
    meant = get_close_matches(name, [*_NUMBERS, *_LISTS], n=1, cutoff=0.88)
    return "our kernel has no such choice" + (f"; did you mean {meant[0]}?" if meant else "")


class Parameters:
    """Parameters holds one combination of Tensile's parameters, and checks each value as read."""

    def __init__(self, settings: Mapping[str, Setting]) -> None:
        self._settings = settings

    def number(self, name: str) -> int:
        default, least, most = _NUMBERS[name]
        value = self._settings.get(name, default)
        if not (isinstance(value, int) and least <= value <= most):
            raise Rejected(f"{name} is {value!r}, not a whole number from {least} to {most}")
        return value

    def of_side(self, name: str, side: str) -> int:
        return self.number(name + side if name + side in self._settings else name)

    def numbers(self, name: str) -> tuple[int, ...]:
        default, lengths = _LISTS[name]
        value = self._settings.get(name, default)
        if not (isinstance(value, tuple) and len(value) in lengths and min(value, default=1) > 0):
            counts = " or ".join(str(length) for length in lengths if length)
            raise Rejected(f"{name} is {value!r}, not a list of {counts} positive numbers")
        return value
