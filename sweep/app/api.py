"""This module holds the commands other than `run` as Python functions. They print no result."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweep.analysis.compare import runs
from sweep.analysis.compare.noise import THRESHOLD
from sweep.analysis.verification import Verification
from sweep.app import verify as verifying
from sweep.app.inputs import draft_workload
from sweep.app.run import Input, PathLike, split_inputs
from sweep.core.errors import InputError
from sweep.core.options import OPTIONS, READS, RunOptions
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.values import Value
from sweep.exporters.base import ExportResult
from sweep.exporters.check import CheckResult, check_file
from sweep.exporters.formats import export_run
from sweep.report.plan import find_refusals
from sweep.schedule.device_filter import read_arch
from sweep.store.run import Run
from sweep.store.stored import StoredRun

Share = float | str  # 0.01, or "1%"


@dataclass(frozen=True)
class PlannedProblem:
    """A PlannedProblem is one distinct problem of a plan."""

    problem: Problem
    calls: int
    layers: tuple[str, ...]  # its names in a model
    unsupported: str | None  # why it cannot run


@dataclass(frozen=True)
class Plan:
    """A Plan holds what a run would tune, and a line for each thing left out or assumed."""

    problems: list[PlannedProblem]
    skipped: list[str]
    notes: list[str]


def _location(run: Run | PathLike) -> str:
    return run.location if isinstance(run, Run) else os.fspath(run)


def _share(given: Share | None, keyword: str, barred: int | None) -> float | None:
    return None if given is None else Value(str(given), "the value", keyword).share(barred=barred)


def plan(inputs: Input | Iterable[Input] = (), *, arch: str | None = None, **options: Any) -> Plan:
    """Reads the inputs as `sweep.run` would. The keywords are the options for what it reads."""
    if others := options.keys() - {o.keyword for o in OPTIONS.values() if o.panel == READS}:
        raise TypeError(f"{min(others)!r} is not an option for reading inputs")
    paths, problems, sizes = split_inputs(inputs, options.get("sizes"))
    workload = draft_workload(paths, RunOptions.parse(options | {"sizes": sizes}), problems)
    refusals = find_refusals(workload.entries, arch and read_arch(arch))
    planned = [
        PlannedProblem(p, entry.calls, tuple(workload.layer_names.get(p, ())), refusals.get(p))
        for p, entry in workload.entries.items()
    ]
    return Plan(planned, workload.skipped.lines(), workload.notes.lines())


def export(
    run: Run | PathLike,
    format: str,
    output: PathLike,
    *,
    min_gain: Share | None = None,
    like: PathLike | None = None,
    model: str | None = None,
    workspace_mib: int | None = None,
    logic: PathLike | None = None,
    match_table: PathLike | None = None,
    tensile: PathLike | None = None,
    device_name: str | None = None,
) -> ExportResult:
    """Writes a run's results for other software, as `sweep export` does."""
    paths = {"like": like, "logic": logic, "match_table": match_table, "tensile": tensile}
    given: dict[str, Any] = {name: os.fspath(path) for name, path in paths.items() if path}
    if workspace_mib is not None:
        given["workspace_mib"] = OPTIONS["workspace_bytes"].read(workspace_mib) // MIB
    given |= {"min_gain": _share(min_gain, "min_gain", 1), "model": model}
    path = Path(output).expanduser()
    return export_run(_location(run), format, path, device_name=device_name, **given)


def check(
    file: PathLike, *, log: PathLike | None = None, min_coverage: Share | None = None
) -> CheckResult:
    """Finds what a deployed file's consumer would ignore, as `sweep check` does."""
    if min_coverage is not None and not log:
        raise InputError("min_coverage", "needs `log`; give a log that was taken after deployment")
    least = _share(min_coverage, "min_coverage", None)
    return check_file(os.fspath(file), os.fspath(log) if log else None, least)


def compare(
    a: Run | PathLike, b: Run | PathLike, *, threshold: Share = THRESHOLD
) -> runs.Comparison:
    """Compares run B with run A, the baseline, as `sweep compare` does."""
    share = _share(threshold, "threshold", 1) or 0
    return runs.compare(StoredRun(_location(a)), StoredRun(_location(b)), share)


def verify(
    run: Run | PathLike,
    *,
    load: str = "steady",
    workers: int | None = None,
    address: str | None = None,
) -> list[Verification]:
    """Checks and times a run's winners again, as `sweep verify` does, on each device model."""
    options = RunOptions.parse({"load": load, "workers": workers, "address": address})
    return verifying.verify(_location(run), options)
