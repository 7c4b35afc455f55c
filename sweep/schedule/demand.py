"""How many GPUs of which kind to ask a cluster for."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from sweep.schedule.pins import Pins

Kind = str | None  # Ray's accelerator type; None is any GPU, or one of no known type


class Need(NamedTuple):
    """`gpus` of whichever of these kinds turns up."""

    name: str
    kinds: tuple[Kind, ...]
    gpus: int
    # "serving": its work has begun. The other two have had no worker yet, and the run waits
    # for one: briefly for a kind that merely exists, long for one that it cannot do without.
    standing: Literal["serving", "present", "required"]


def _name(kind: Kind) -> str:
    return f"{kind} GPU" if kind else "GPU"


def needs(
    pins: Pins,
    serving: Mapping[Kind, int],
    archs_served: Collection[str],
    present: Collection[Kind],
    jobs: int,
    cap: int | None,
) -> list[Need]:
    """`serving` says how many GPUs each kind's work can still use; a new kind has all `jobs`."""
    found = [Need(_name(kind), (kind,), gpus, "serving") for kind, gpus in serving.items()]
    new = sorted(
        (kind for kind in present if kind not in serving and pins.allows_type(kind)), key=str
    )
    required: set[Kind] = set()
    for pin in pins.asked:
        if pin.name in archs_served or pin.types & serving.keys():
            continue
        required |= pin.types
        if not pin.types.intersection(new) and (pin.types or None not in new):
            found.append(
                Need(_name(pin.name), tuple(sorted(pin.types)) or (None,), jobs, "required")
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
    result = []
    for served, need in enumerate(sorted(wanted, key=lambda need: need.gpus)):
        granted = min(need.gpus, -(-cap // (len(wanted) - served)))
        result.append(need._replace(gpus=granted))
        cap -= granted
    return result


def within_room(wanted: list[Need], held: Mapping[Kind, int], cap: int | None) -> list[Need]:
    """A busy worker is never sent away, so one kind grows only as the others leave it room."""
    if cap is None:
        return wanted
    room = max(cap - sum(held.values()), 0)
    result = []
    for need in wanted:
        have = sum(held.get(kind, 0) for kind in need.kinds)
        granted = min(need.gpus, have + room)
        result.append(need._replace(gpus=granted))
        room -= max(granted - have, 0)
    return result
