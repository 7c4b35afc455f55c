"""This module builds a recording's binaries, and says whether they are fit to run."""

import math
from collections.abc import Iterable

import msgspec

from sweep.core.errors import Unsupported
from sweep.core.ids import digest
from sweep.core.problem import Problem
from sweep.jit.recording import Binary, Recording
from sweep.kernels.targets import Target

_MOST_SPILLED_BYTES = 512  # per thread
_LARGEST_TILE = 256

Binaries = dict[str, Binary]  # by their calls' keys


def sharing_key(recording: Recording, problem: Problem) -> str:
    """Returns what problems have in common if each config is likely to give them one binary.

    The recording is that of one fixed config, since recording all would take seconds. Kernels also
    ask whether a tile divides a weight's sizes.
    """
    divisors = [math.gcd(size, _LARGEST_TILE) for size in (problem.m, problem.k)]
    return digest([*divisors, *(call.key for call in recording.calls)])


def build(recording: Recording) -> bytes:
    calls = {call.key: call for call in recording.calls}
    return msgspec.msgpack.encode({k: call.compile(recording.target) for k, call in calls.items()})


def decode(code: bytes) -> Binaries:
    return msgspec.msgpack.decode(code, type=Binaries)


def require_fit(binaries: Iterable[Binary], target: Target, is_default: bool = False) -> None:
    """Raises Unsupported for too much LDS or spilling. A default runs however much it spills."""
    for each in binaries:
        if (lds_bytes := each.lds_bytes + each.static_lds_bytes) > target.lds_bytes:
            raise Unsupported(
                f"it needs {lds_bytes:,} bytes of LDS, and {target.arch} has {target.lds_bytes:,}"
            )
        if each.spilled_bytes > _MOST_SPILLED_BYTES and not is_default:
            raise Unsupported(
                f"it spills {each.spilled_bytes:,} bytes per thread beyond its "
                f"{each.registers} registers"
            )
