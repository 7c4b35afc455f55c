"""This module works out how many GPUs of which kind to ask a cluster for."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from sweep.schedule.device_filter import DeviceFilter

AcceleratorType = str | None  # Ray's accelerator type; None is any GPU, or one of no known type


class Need(NamedTuple):
    """A Need is a request for `gpus` GPUs, of whichever of its `kinds` turns up."""

    name: str
    kinds: tuple[AcceleratorType, ...]
    gpus: int
    # "serving" means that its work has begun. Otherwise the run waits for a first worker: briefly
    # for a kind that is merely "present" in the cluster, and long for one that is "required".
    status: Literal["serving", "present", "required"]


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
    """Returns the GPUs to ask for, at most `cap` in all.

    `serving` says how many GPUs each kind's work can still use. A new kind can use one for each of
    the `jobs`.
    """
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
            kinds = tuple(sorted(gpu.types)) or (None,)
            found.append(Need(_name(gpu.name), kinds, jobs, "required"))
    for kind in new:
        is_required = kind in required or not serving
        found.append(Need(_name(kind), (kind,), jobs, "required" if is_required else "present"))
    return _capped(found or [Need("GPU", (None,), jobs, "required")], cap)


def _capped(wanted: list[Need], cap: int | None) -> list[Need]:
    """Shares the cap evenly, and passes on what a smaller need leaves."""
    if cap is None:
        return wanted
    granted_needs = []
    for served, need in enumerate(sorted(wanted, key=lambda need: need.gpus)):
        granted = min(need.gpus, -(-cap // (len(wanted) - served)))
        granted_needs.append(need._replace(gpus=granted))
        cap -= granted
    return granted_needs


def within_room(
    wanted: list[Need], held: Mapping[AcceleratorType, int], cap: int | None
) -> list[Need]:
    """Trims the needs so that the GPUs that are `held` and the new ones stay under the cap.

    A busy worker is never sent away, so one kind grows only as the others shrink.
    """
    if cap is None:
        return wanted
    spare = max(cap - sum(held.values()), 0)
    granted_needs = []
    for need in wanted:
        have = sum(held.get(kind, 0) for kind in need.kinds)
        granted = min(need.gpus, have + spare)
        granted_needs.append(need._replace(gpus=granted))
        spare -= max(granted - have, 0)
    return granted_needs
