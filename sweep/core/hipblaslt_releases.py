"""This module holds the table of what differs between releases of hipBLASLt."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sweep.core.fields import DERIVATIVES


class Activation(NamedTuple):
    """An Activation is its bit in an epilogue's number, and what may be fused with it."""

    bit: int
    with_bias: bool = True
    with_e: bool = False


class Release(NamedTuple):
    """A Release describes hipBLASLt from one version up to the next in the table.

    The library accepts any number as an epilogue, and runs one that it lacks as a plain product.
    """

    first_version: int  # as hipblasLtGetVersion gives it
    rocm: str
    activations: Mapping[str, Activation]
    has_scale_modes: bool = True  # or else a vector of scales has a pointer attribute of its own
    # Whether the override file has names for FNUZ and for reduced precision, and compares b_type.
    override_has_all_types: bool = True
    override_takes_empty_stamp: bool = True  # that of a build without a git revision
    namesakes_launch_alike: bool = True  # solutions of one name are the same launch

    def describe(self) -> Iterator[str]:
        """Yields the lines that `sweep doctor` prints."""
        fused = [name for name in self.activations if name != "none"]
        with_e = [name for name in fused if self.activations[name].with_e]
        with_e = [name for name in with_e if name not in DERIVATIVES]
        yield f"is taken for that of ROCm {self.rocm}"
        yield f"fuses {', '.join(fused)}; with the output E, {', '.join(with_e)}"
        yield f"takes row-wise scales by {'mode' if self.has_scale_modes else 'pointer'}"
        if not self.override_has_all_types:
            yield "reads f8_r as the GPU's own fp8 in an override file, and no xf32"
        if not self.override_takes_empty_stamp:
            yield "ignores an override file unless it has a git revision"
        how = "once" if self.namesakes_launch_alike else "apart"
        yield f"has solutions of one name timed {how}"


DGELU, DRELU = Activation(64, with_e=True), Activation(8, with_e=True)  # as in cuBLASLt
_6_4 = {"none": Activation(0), "relu": Activation(2), "gelu": Activation(32, with_e=True)}
_6_4 |= {"dgelu": DGELU}
_7_0 = _6_4 | {"swish": Activation(65536)}
_7_1 = _7_0 | {"relu": Activation(2, with_e=True), "clamp": Activation(131072, with_e=True)}
_7_14 = _7_1 | {"sigmoid": Activation(1024, with_bias=False), "drelu": DRELU}
RELEASES = (
    Release(
        1200,
        "6.4",
        _6_4,
        has_scale_modes=False,
        override_has_all_types=False,
        namesakes_launch_alike=False,
    ),
    Release(100000, "7.0", _7_0, namesakes_launch_alike=False),
    Release(100100, "7.1", _7_1),
    Release(100200, "7.2", _7_1 | {"sigmoid": Activation(262144)}),
    # Sigmoid's number changes in one of these, and their headers were not at hand to say which.
    Release(100300, "7.3 to 7.13", _7_1),
    Release(100401, "7.14 to 10.1", _7_14),
    Release(100500, "10.2 or later", _7_14, override_takes_empty_stamp=False),
)


def version_of(build: str) -> int:
    """Returns the version in a build such as 100202-dabb6df2b9, or 0 where there is none."""
    version = build.partition("-")[0]
    return int(version) if version.isdecimal() else 0


def release_of(build: str) -> Release:
    """Returns the release of a build. One that is older than all counts as the oldest."""
    reached = [each for each in RELEASES if each.first_version <= version_of(build)]
    return reached[-1] if reached else RELEASES[0]
