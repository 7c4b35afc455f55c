"""This module finds where two runs differ in their devices, libraries and settings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sweep.core.options import OPTIONS, Settings
from sweep.core.units import count, format_bytes, format_duration
from sweep.core.workload import Timing
from sweep.runtimes.base import REPLAY_OF
from sweep.store.manifest_types import StoredDevice
from sweep.store.stored import StoredRun

_SECOND_ON_A_GPU = re.compile(r":gpu.*\.\d+$")  # a worker's name, such as host:gpu0.1
_SETTINGS = ("protocol", "validate", "search", "max_trials", "budget_s", "top", "deny")
_TIMINGS = {
    "rotating_bytes": "rotation",
    "workspace_bytes": "workspace",
    "flush": "flush",
    "cold": "the cold count",
    "hot": "the hot count",
}


class Caveat(NamedTuple):
    """A Caveat warns of a difference between two runs that may explain a change in time."""

    kind: str
    message: str


def pair_models(in_a: Sequence[str], in_b: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs each device model with itself, or with its replay.

    The remaining models are paired only if one run has exactly one left.
    """
    pairs = [
        (a, b) for a in in_a for b in in_b if a.removeprefix(REPLAY_OF) == b.removeprefix(REPLAY_OF)
    ]
    left_a = [a for a in in_a if a not in {pair[0] for pair in pairs}]
    left_b = [b for b in in_b if b not in {pair[1] for pair in pairs}]
    if 1 in (len(left_a), len(left_b)):
        pairs += [(a, b) for a in left_a for b in left_b]
    return pairs


def _shown(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if value in (None, [], ()):
        return "unset"
    if name.endswith("_bytes"):
        return format_bytes(value)
    if name.endswith("_s"):
        return format_duration(value)
    return ", ".join(value) if isinstance(value, list) else str(value)


def _differs(subject: str, a: str, b: str) -> str:
    return f"{subject} is {a} in A and {b} in B"


def setting_caveats(a: StoredRun, b: StoredRun) -> Iterator[Caveat]:
    for name in _SETTINGS:
        subject = OPTIONS[name].flags[-1]
        old, new = (run.manifest["settings"].get(name, getattr(Settings, name)) for run in (a, b))
        if (old or None) != (new or None):
            yield Caveat(name, _differs(subject, _shown(name, old), _shown(name, new)))


def load_caveats(pairs: Iterable[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> Iterator[Caveat]:
    """Yields a caveat if the load differs. `pairs` has each problem's winner rows in A and B."""
    if differing := sum((old["load"] or "burst") != (new["load"] or "burst") for old, new in pairs):
        yield Caveat(
            "load",
            f"one run timed {count(differing, 'problem')} in bursts and the other under sustained "
            "load, which is slower; give both the same --load",
        )


def problem_caveats(a: StoredRun, b: StoredRun, ids: Collection[str]) -> Iterator[Caveat]:
    """Yields caveats for the settings that input files give each problem."""
    pairs = [(a.manifest["problems"][id], b.manifest["problems"][id]) for id in ids]
    for name, subject in _TIMINGS.items():
        usual = getattr(Timing, name)  # for a folder from before the field was added
        values = [[each["timing"].get(name, usual) for each in pair] for pair in pairs]
        if changed := [(old, new) for old, new in values if old != new]:
            (old, new), alike = Counter(changed).most_common(1)[0]
            message = _differs(subject, _shown(name, old), _shown(name, new))
            message += f", for {count(alike, 'problem')}"
            if others := len(changed) - alike:
                message += f"; it differs otherwise for {others:,} more"
            yield Caveat(name, message)
    for name, message in [
        ("spaces", "the kernel spaces differ for {}"),
        ("from_rocblas", "the calling library, and so the default, differs for {}"),
        ("calls", "the calls differ for {}; both workloads are weighted by B's"),
    ]:
        if problems := sum(old.get(name) != new.get(name) for old, new in pairs):
            yield Caveat(name, message.format(count(problems, "problem")))


def _versions(device: StoredDevice) -> dict[str, str]:
    """Returns each component's version, or several where one model's workers disagree."""
    known = [worker["versions"] for worker in device["workers"].values()]
    return {
        name: " or ".join(sorted({each[name] for each in known if name in each}))
        for name in set().union(*known)
    }


def device_caveats(a: StoredRun, b: StoredRun, model_a: str, model_b: str) -> Iterator[Caveat]:
    old, new = a.manifest["devices"][model_a], b.manifest["devices"][model_b]
    replayed = [device["runtime"] == "replay" for device in (old, new)]
    if model_a.removeprefix(REPLAY_OF) != model_b.removeprefix(REPLAY_OF):
        yield Caveat("device", _differs("the device", model_a, model_b))
    if replayed[0] != replayed[1]:
        real, replay = "BA" if replayed[0] else "AB"
        yield Caveat("replay", f"{replay} is a replay of recorded times, and {real} was measured")
    if not any(replayed):  # a replay's build is a digest of its times
        for kind, was, now in [
            ("build", old["builds"], new["builds"]),
            ("version", _versions(old), _versions(new)),
        ]:
            for name in sorted(was.keys() | now.keys()):
                if was.get(name) != now.get(name):
                    in_a, in_b = was.get(name, "absent"), now.get(name, "absent")
                    yield Caveat(kind, _differs(name, in_a, in_b))
    for side, device in zip("AB", (old, new), strict=True):
        if any(map(_SECOND_ON_A_GPU.search, device["workers"])):
            yield Caveat("shared", f"in {side}, workers shared a GPU and disturbed each other")
