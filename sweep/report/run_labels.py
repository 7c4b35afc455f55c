"""This module names a run's problems for its summary and for report.html."""

from sweep.core.labels import labels
from sweep.core.problem import Problem
from sweep.runtimes.base import REPLAY_OF
from sweep.store.stored import StoredRun


def _replays_a_table(run: StoredRun) -> bool:
    """Returns whether the times come from a table. A replay of a run has that run's problems."""
    devices = run.manifest.get("devices", {}).values()
    return bool(devices) and all(
        device["runtime"] == "replay" and device["name"].replace(REPLAY_OF, "") == "replay"
        for device in devices
    )


def _size(problem: Problem) -> str:
    batch = f"x{problem.batch}" if problem.batch > 1 else ""
    return f"{problem.m}x{problem.n}x{problem.k}{batch}"


def problem_labels(run: StoredRun) -> dict[str, str]:
    """Returns a distinct label for each problem id."""
    if not _replays_a_table(run):
        found = labels(run.problems.values())
        return {id: found[problem.id] for id, problem in run.problems.items()}
    # A table names no types or transposes. Without sizes, it is stored as one problem of 1x1x1.
    sizes = {id: _size(problem) for id, problem in run.problems.items()}
    is_sizeless = list(sizes.values()) == ["1x1x1"]
    return dict.fromkeys(sizes, "the recorded problem") if is_sizeless else sizes
