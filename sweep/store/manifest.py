"""This module keeps manifest.json, which says what sweep a folder holds and what measured it."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import MISSING, asdict, fields, replace
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from sweep.core.errors import InputError, SweepError
from sweep.core.ids import digest
from sweep.core.members import read_members
from sweep.core.options import OPTIONS, Settings
from sweep.core.problem import Problem
from sweep.core.values import Value
from sweep.core.version import VERSION
from sweep.core.workload import Entry, Layer, LayerSequence, Timing, Workload
from sweep.messages import Ready
from sweep.store.files import Files
from sweep.store.manifest_types import (
    Fields,
    ManifestContent,
    StoredDevice,
    StoredLayer,
    StoredSequence,
    StoredWorker,
)
from sweep.store.retyped import retyped
from sweep.tensile.checkout import GENERATORS, Checkout

NAME = "manifest.json"
FORMAT_VERSION = 1
_MAY_CHANGE = {name for name, option in OPTIONS.items() if option.may_change}
# How release 0.1 measured. Its folders do not store these, and go on as they began.
_FIRST_RELEASE: Fields = {"load": "burst", "stops_early": False, "verifies": False}
_PROBLEM_DETAILS = {
    "calls": "calls",
    "timing": "timing",
    "spaces": "forks or GEKO options",
    "from_rocblas": "calling library",
}


class _Versioned(msgspec.Struct):
    """A _Versioned is the one key that the manifests of all format versions have."""

    format_version: int


class _StoredEntry(msgspec.Struct):
    """A _StoredEntry is the part of an Entry that an item of the manifest's `problems` holds."""

    problem: Problem
    timing: Timing
    calls: Annotated[int, msgspec.Meta(ge=0)] = 1
    from_rocblas: bool = False
    other_calls: int = 0
    signatures: tuple[str, ...] = ()
    from_aiter: bool = False


def _describe_sequence(sequence: LayerSequence) -> StoredSequence:
    return {
        "layers": [
            StoredLayer(
                name=each.name,
                problem=each.problem.id if each.problem else None,
                algo_index=each.algo_index,
            )
            for each in sequence.layers
        ],
        "timing": asdict(sequence.timing),
        "use_graph": sequence.use_graph,
        "print_kernel_info": sequence.print_kernel_info,
    }


def stored_sequence(
    name: str, stored: StoredSequence, problems: Mapping[str, Problem]
) -> LayerSequence:
    """Rebuilds a sequence from an item of the manifest's `passes`. `problems` is keyed by id."""
    layers = tuple(
        Layer(each["name"], problems[key] if (key := each["problem"]) else None, each["algo_index"])
        for each in stored["layers"]
    )
    timing = Timing(**stored["timing"])
    return LayerSequence(name, layers, timing, stored["use_graph"], stored["print_kernel_info"])


def describe_sweep(
    inputs: Sequence[str],
    workload: Workload,
    settings: Settings,
    device: str,
    from_runs: Sequence[str] = (),
) -> ManifestContent:
    entries = workload.entries.values()
    spaces = {space.id: space for entry in entries for space in entry.spaces}
    described: ManifestContent = {
        "format_version": FORMAT_VERSION,
        "gemm_sweep_version": VERSION,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": list(inputs),
        "from_runs": list(from_runs),
        "settings": asdict(settings) | {"device": device},
        "devices": {},
        "sequences": {sequence.id: sequence.name for sequence in workload.sequences},
        "passes": {each.id: _describe_sequence(each) for each in workload.sequences},
        "spaces": {id: space.as_dict() for id, space in spaces.items()},
        "problems": {
            entry.problem.id: entry.problem.as_dict()
            | {"calls": entry.calls, "timing": asdict(entry.timing)}
            | ({"spaces": sorted(space.id for space in entry.spaces)} if entry.spaces else {})
            | ({"from_rocblas": True} if entry.from_rocblas else {})
            | ({"from_aiter": True} if entry.from_aiter else {})
            | ({"other_calls": entry.other_calls} if entry.other_calls else {})
            | ({"signatures": entry.signatures} if entry.signatures else {})
            for entry in entries
        },
    }
    result: ManifestContent = json.loads(json.dumps(described))  # as it will read back
    return result


def _defaults(kind: type) -> dict[str, Any]:
    defaults = {each.name: each.default for each in fields(kind) if each.default is not MISSING}
    as_stored: dict[str, Any] = json.loads(json.dumps(defaults))
    return as_stored


def _chosen(stored: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the fields at their defaults, so that a folder from before a new field matches."""
    return {name: value for name, value in stored.items() if value != defaults.get(name)}


def stored_settings(described: ManifestContent) -> Settings:
    """Returns the settings that a manifest of any release describes."""
    stored = _FIRST_RELEASE | described["settings"]
    return msgspec.convert(stored, Settings)


def stored_checkout(described: ManifestContent) -> Checkout | None:
    return msgspec.convert(stored, Checkout) if (stored := described.get("checkout")) else None


def _as_begun(stored: ManifestContent, wanted: ManifestContent) -> ManifestContent:
    """Returns `wanted`, with the first release's settings if the folder is that old."""
    if _FIRST_RELEASE.keys() <= stored["settings"].keys():
        return wanted
    chosen = _chosen(wanted["settings"], _defaults(Settings))
    begun = {name: value for name, value in _FIRST_RELEASE.items() if name not in chosen}
    return {**wanted, "settings": wanted["settings"] | begun}


def _settings(described: ManifestContent) -> dict[str, Any]:
    chosen = _chosen(_FIRST_RELEASE | described["settings"], _defaults(Settings))
    return {name: value for name, value in chosen.items() if name not in _MAY_CHANGE}


def _timing_identity(timing: Fields) -> Fields:
    """Returns a timing to compare. A rotation floor counts as the rotation, as in version 0.1.

    That version stored it so, and its folders must still resume.
    """
    identity = dict(timing)
    if (floor := identity.pop("least_rotating_bytes", None)) is not None:
        identity["rotating_bytes"] = floor
    return identity


def _details(described: ManifestContent) -> dict[str, dict[str, Any]]:
    """Returns each problem's non-default details by its id, which covers its own fields."""
    timing, usual = _defaults(Timing), {"calls": 1, "spaces": [], "from_rocblas": False}
    return {
        id: _chosen({name: each[name] for name in usual if name in each}, usual)
        | {"timing": _chosen(_timing_identity(each.get("timing", {})), timing)}
        for id, each in described["problems"].items()
    }


def fingerprint(described: ManifestContent) -> str:
    """Returns a digest that identifies the sweep.

    `--from` is part of it, or an upgrade would land in the very folder that it starts from.
    """
    sequences, from_runs = described.get("sequences", {}), described.get("from_runs", [])
    settings = _settings(described)
    if deny := described["settings"].get("deny"):
        settings["deny"] = deny  # a resume may add to it, but it has always been part of the name
    return digest([_details(described), settings, sorted(sequences), sorted(from_runs)])


def _differences(stored: ManifestContent, wanted: ManifestContent) -> list[str]:
    was, now = (_defaults(Settings) | _settings(each) for each in (stored, wanted))
    found = [
        f"{name} was {json.dumps(was.get(name))} and is now {json.dumps(now.get(name))}"
        for name in was | now
        if was.get(name) != now.get(name)
    ]
    old, new = _details(stored), _details(wanted)
    if old.keys() != new.keys():
        found.append(
            f"it has {len(old)} problems from {', '.join(stored['inputs']) or '--size'}, "
            f"and {len(old.keys() & new.keys())} of them are among the {len(new)} given now"
        )
    for name, what in _PROBLEM_DETAILS.items():
        if any(old[id].get(name) != new[id].get(name) for id in old.keys() & new.keys()):
            found.append(f"the problems' {what} changed")
    if stored.get("sequences", {}).keys() != wanted["sequences"].keys():
        found.append("the sequences differ")
    return found


def stored_entry(stored: Mapping[str, Any]) -> Entry:
    """Rebuilds an entry without its kernel spaces, which the manifest lists separately.

    A field that an older folder lacks takes its default.
    """
    extras, members = (msgspec.convert(stored.get(name, ""), str) for name in ("extras", "members"))
    problem = {**stored, "extras": extras.split()}
    problem["members"] = list(map(list, read_members(Value(members, "members", NAME))))
    entry = msgspec.convert({"timing": {}, **stored, "problem": problem}, _StoredEntry)
    return Entry(**msgspec.structs.asdict(entry))


def read_manifest(files: Files, remedy: str) -> tuple[ManifestContent, list[Entry]] | None:
    """Returns a folder's checked manifest and its entries, or None if it has none."""
    if (data := files.read(NAME)) is None:
        return None
    place = f"{files.location.rstrip('/')}/{NAME}"
    try:
        content = json.loads(data)
        if (version := msgspec.convert(content, _Versioned).format_version) > FORMAT_VERSION:
            raise InputError(
                files.location,
                f"has format version {version}, and this gemm-sweep reads up to {FORMAT_VERSION}; "
                "upgrade it",
            )
        checked = msgspec.convert(content, ManifestContent)
        stored_settings(checked)
        if (checkout := stored_checkout(checked)) and checkout.generator_name not in GENERATORS:
            raise ValueError("its checkout is of no known generator")
        entries = list(map(stored_entry, checked["problems"].values()))
        for id, entry in zip(checked["problems"], entries, strict=True):
            # Extras are stored as words, which loses a space inside one.
            if entry.problem.id != id and not entry.problem.extras:
                raise ValueError(f"the fields of problem {id} are not those of its id")
    except (ValueError, RecursionError) as error:
        raise InputError(
            place, f"is damaged, or is not gemm-sweep's ({error}); restore it, or {remedy}"
        ) from error
    return content, entries


class Manifest:
    """A Manifest is a folder's manifest.json, open for updates as workers join."""

    def __init__(self, files: Files, wanted: ManifestContent) -> None:
        """Adopts the folder's manifest if it describes the same sweep. Nothing is written yet."""
        self._files, self._content = files, wanted
        self.is_saved = False
        self.settings = stored_settings(wanted)  # those to measure with
        self.resumed = False
        self.newly_denied: list[str] = []  # the patterns that this resume adds
        if not (found := read_manifest(files, "choose another -o")):
            return
        on_disk, _ = found
        stored: ManifestContent = {
            **on_disk,
            "problems": retyped(on_disk["problems"], wanted["problems"]),
        }
        continued = _as_begun(stored, wanted)
        differences = _differences(stored, continued)
        if differences and stored["devices"]:
            raise SweepError(
                f"{files.location} holds a different sweep: {'; '.join(differences)}. "
                "Repeat its command to resume it, or choose another -o"
            )
        # A sweep that no device ever joined, as after a mistyped option, has nothing to protect.
        self.resumed = bool(stored["devices"])
        if self.resumed:
            # What a folder has once denied stays denied, since its results were made without it.
            denied = {*stored_settings(stored).deny, *self.settings.deny}
            self.newly_denied = sorted(denied - set(stored_settings(stored).deny))
            self.settings = replace(stored_settings(continued), deny=tuple(sorted(denied)))
            self._content = {**wanted, **stored}  # with what an earlier release did not store
            self._content["problems"] = {
                id: wanted["problems"][id] | each for id, each in stored["problems"].items()
            }
            self._content["settings"] = stored["settings"] | {"deny": sorted(denied)}
            self.is_saved = self._content == {**wanted, **on_disk}

    @property
    def devices(self) -> dict[str, StoredDevice]:
        return self._content["devices"]

    def build_changes(self, ready: Ready) -> str:
        """Returns how a worker's library builds differ from those stored for its device model."""
        if ready.device.model not in self.devices:
            return ""
        known = self.devices[ready.device.model]["builds"]
        return "; ".join(
            f"{name} was {known.get(name, 'absent')} and is now {ready.builds.get(name, 'absent')}"
            for name in sorted(known.keys() | ready.builds.keys())
            if known.get(name) != ready.builds.get(name)
        )

    def add_worker(self, name: str, ready: Ready, accelerator: str | None) -> None:
        device = ready.device
        first_of_model = StoredDevice(
            runtime=device.runtime,
            name=device.name,
            arch=device.arch,
            compute_units=device.compute_units,
            memory_bytes=device.memory_bytes,
            accelerator=accelerator,
            builds=dict(ready.builds),
            workers={},
        )
        record = StoredWorker(bus_id=device.bus_id, versions=dict(ready.versions))
        workers = self.devices.setdefault(device.model, first_of_model)["workers"]
        if workers.get(name) != record:
            workers[name] = record
            self.save()

    def add_devices(self, devices: Mapping[str, StoredDevice]) -> None:
        """Adds another run's devices. Their builds must not contradict those that are here."""
        for model, device in devices.items():
            own = self.devices.setdefault(model, deepcopy(device))
            own["builds"] |= device["builds"]
            own["workers"] = device["workers"] | own["workers"]
        self.save()

    def set_aside(self, model: str, worker: str, reason: str) -> None:
        self.devices[model]["workers"][worker]["set_aside"] = reason
        self.save()

    def save(self) -> None:
        self._files.write(NAME, json.dumps(self._content, indent=1).encode())
