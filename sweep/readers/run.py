"""This module reads an earlier run as an input: its workload, and its winners as warm starts."""

import os
from collections import defaultdict
from dataclasses import replace

from sweep.core.errors import InputError
from sweep.core.kernel_spaces import space_from_dict
from sweep.core.problem import Problem
from sweep.core.units import count
from sweep.core.workload import ListedSpace, Timing, Workload
from sweep.store.files import Files
from sweep.store.manifest import NAME, stored_sequence
from sweep.store.stored import StoredRun

# These options decide which solutions race, but a workload cannot hold them.
_OPTIONS = {"providers": "--provider", "deny": "--deny"}


def is_run(location: str) -> bool:
    return "://" in location or os.path.exists(f"{location}/{NAME}")  # noqa: PTH110 (never raises)


def shown(location: str) -> str:
    """Returns an input's name without a URI's secrets, so that it may be stored and printed."""
    return Files(location).location if "://" in location else location


def read_run(location: str, workload: Workload) -> None:
    run = _open(location, "INPUT")
    try:
        _add_problems(run, workload)
        _add_sequences(run, workload)
        _note_options(run, workload)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(run) from error
    _add_warm_starts(run, workload)


def stored_workload(run: StoredRun) -> Workload:
    """Returns a run's problems, without its sequences."""
    workload = Workload()
    try:
        _add_problems(run, workload)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(run) from error
    return workload


def warm_start_from(location: str, workload: Workload) -> None:
    """Adds a run's winners as warm starts for the problems that the workload has (`--from`)."""
    run = _open(location, "--from")
    if not _add_warm_starts(run, workload):
        workload.notes.add("--from", f"{run.location} has no winner for any of these problems")


def _open(location: str, place: str) -> StoredRun:
    try:
        return StoredRun(location)
    except InputError as error:
        if error.place != "RUN":
            raise
        raise InputError(place, error.message) from None


def _damaged(run: StoredRun) -> InputError:
    return InputError(run.location, f"has a damaged {NAME}; give the files that it was run on")


def _add_problems(run: StoredRun, workload: Workload) -> None:
    spaces = {id: space_from_dict(each) for id, each in run.manifest.get("spaces", {}).items()}
    users: dict[str, list[Problem]] = defaultdict(list)
    replayed = run.manifest["settings"].get("device") == "replay"  # its timing suits no device
    for entry, stored in zip(run.entries, run.manifest["problems"].values(), strict=True):
        own = tuple(spaces[id] for id in stored.get("spaces", ()))
        timing = Timing() if replayed else entry.timing
        workload.add_entry(replace(entry, spaces=own, timing=timing), listed=1)
        for id in stored.get("spaces", ()):
            users[id].append(entry.problem)
    for id, problems in users.items():
        workload.spaces.append(ListedSpace(run.location, spaces[id], problems[0], tuple(problems)))


def _add_sequences(run: StoredRun, workload: Workload) -> None:
    passes = run.manifest.get("passes", {})
    for id, name in run.manifest.get("sequences", {}).items():
        if id not in passes:
            workload.skipped.add(
                run.location, f"the pass of {name}, whose order it does not hold; add that file"
            )
            continue
        sequence = stored_sequence(name, passes[id], run.problems)
        if any(layer.algo_index is not None for layer in sequence.layers):
            workload.notes.add(
                run.location,
                f"{name} has an AlgoIndex, which may mean another solution in another build",
            )
        if all(each.id != sequence.id for each in workload.sequences):
            workload.sequences.append(sequence)


def _note_options(run: StoredRun, workload: Workload) -> None:
    settings = run.manifest["settings"]
    used = [f"{flag} {each}" for name, flag in _OPTIONS.items() for each in settings.get(name, ())]
    used += [f"--{name} {settings[name]}" for name in ("tensile", "library") if settings.get(name)]
    if used:
        workload.notes.add(run.location, f"it was run with {' '.join(used)}; options are not kept")


def _add_warm_starts(run: StoredRun, workload: Workload) -> int:
    """Adds a run's winners as warm starts, and returns how many problems got one.

    Each library's best solution counts too, since it may be the one that was deployed.
    """
    columns = ["problem_id", "device", "provider", "solution"]
    rows = [*run.winners.select(columns).to_pylist(), *run.libraries.select(columns).to_pylist()]
    served: set[Problem] = set()
    for model, device in run.manifest.get("devices", {}).items():
        arch, builds = device.get("arch", ""), device.get("builds", {})
        # One file may say f8 where another names the flavour that this means.
        ours = defaultdict(list)
        for problem in workload.entries:
            ours[problem.for_arch(arch)].append(problem)
        for row in rows:
            if row["solution"] and row["device"] == model:
                provider = row["provider"]
                for problem in ours[run.problems[row["problem_id"]].for_arch(arch)]:
                    workload.add_warm_start(
                        problem, row["solution"], provider, arch, builds.get(provider)
                    )
                    served.add(problem)
    if served:
        workload.notes.add(
            run.location, f"its winners of {count(len(served), 'problem')} are tried first"
        )
    return len(served)
