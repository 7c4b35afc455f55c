"""How many GPUs of which kind to ask a cluster for."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from sweep.schedule.device_filter import DeviceFilter

AcceleratorType = str | None  # Ray's accelerator type; None is any GPU, or one of no known type


class Need(NamedTuple):
    """`gpus` of whichever of these kinds turns up."""

    name: str
    kinds: tuple[AcceleratorType, ...]
    gpus: int
    # "serving": its work has begun. The other two have had no worker yet, and the run waits
    # for one: briefly for a kind that merely exists, long for one that it cannot do without.
    standing: Literal["serving", "present", "required"]


def _name(kind: AcceleratorType) -> str:
    return f"{kind} GPU" if kind else "GPU"


def needs(
    device_filter: DeviceFilter,
    serving: Mapping[AcceleratorType, int],
    archs_served: Collection[str],
    present: Collection[AcceleratorType],
    jobs: int,
    cap: int | None,
) -> list[Need]:
    """`serving` says how many GPUs each kind's work can still use; a new kind has all `jobs`."""
    found = [Need(_name(kind), (kind,), gpus, "serving") for kind, gpus in serving.items()]
    new = sorted(
        (kind for kind in present if kind not in serving and device_filter.allows_type(kind)),
        key=str,
    )
    required: set[AcceleratorType] = set()
    for gpu in device_filter.asked:
        if gpu.name in archs_served or gpu.types & serving.keys():
            continue
        required |= gpu.types
        if not gpu.types.intersection(new) and (gpu.types or None not in new):
            found.append(
                Need(_name(gpu.name), tuple(sorted(gpu.types)) or (None,), jobs, "required")
            )
    for kind in new:
        standing: Literal["present", "required"] = (
            "required" if kind in required or not serving else "present"
        )
        found.append(Need(_name(kind), (kind,), jobs, standing))
    return _capped(found or [Need("GPU", (None,), jobs, "required")], cap)


def _capped(wanted: list[Need], cap: int | None) -> list[Need]:
    """Share the cap evenly, passing on what a smaller need leaves."""
    if cap is None:
        return wanted
    reply = []
    for served, need in enumerate(sorted(wanted, key=lambda need: need.gpus)):
        granted = min(need.gpus, -(-cap // (len(wanted) - served)))
        reply.append(need._replace(gpus=granted))
        cap -= granted
    return reply


def within_room(
    wanted: list[Need], held: Mapping[AcceleratorType, int], cap: int | None
) -> list[Need]:
    """A busy worker is never sent away, so one kind grows only as the others leave it room."""
    if cap is None:
        return wanted
    room = max(cap - sum(held.values()), 0)
    reply = []
    for need in wanted:
        have = sum(held.get(kind, 0) for kind in need.kinds)
        granted = min(need.gpus, have + room)
        reply.append(need._replace(gpus=granted))
        room -= max(granted - have, 0)
    return reply
