"""This module runs `sweep compile`, which writes a code object for each kernel, and an index."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from sweep.app.compile_triton import programs_to_compile, wanted_configs
from sweep.compiler.code import CompiledCode, CompileFailed, CompileRequest
from sweep.compiler.compiler import usable_cores
from sweep.compiler.toolchains import PYTHON_CALL, Toolchain
from sweep.compiler.totals import CompileTotals
from sweep.core.errors import InputError, SweepError, Unsupported
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import Failure
from sweep.core.units import count
from sweep.core.workload import Entry, Timing, Workload
from sweep.exporters.writing import json_bytes, write_file
from sweep.kernels.compiling import request_for, require_fit
from sweep.kernels.kernel import Kernel
from sweep.kernels.launch import plan_launch
from sweep.kernels.offline import compile_all, working_toolchain
from sweep.kernels.space_summary import kernels_for
from sweep.kernels.targets import Target, target_for
from sweep.providers import KERNEL
from sweep.providers.loading import check_provider_names
from sweep.report.progress import Progress

INDEX = "index.json"
_USUAL_SAMPLE = 100  # of the built-in space, which has thousands


class _Wanted(NamedTuple):
    kernel: Kernel
    problems: list[Problem]  # those for which it has the same source


def _target(workload: Workload, arch: str | None) -> Target:
    hardware = workload.file_settings.hardware
    if not arch and len({each.arch for each in hardware}) != 1:
        raise InputError("--arch", "is needed; give gfx942 for MI300 or gfx950 for MI355")
    arch = arch or hardware[0].arch
    if any(each.arch != arch for each in hardware):
        workload.forget_hardware()
    units = (each.compute_units or 0 for each in hardware if each.arch == arch)
    try:
        return target_for(arch, next(units, 0))
    except Unsupported as refusal:
        raise InputError("--arch", f"{refusal}; choose one of those") from refusal


def _chosen(
    workload: Workload, target: Target, settings: Settings, progress: Progress
) -> Iterator[tuple[Kernel, Problem]]:
    unsized = [each for each in workload.spaces if not each.problems]
    samples = [Entry(each.sample_problem, Timing(), spaces=(each.space,)) for each in unsized]
    for listed in unsized:
        progress.notice(f"{listed.place}: it has no sizes, so {listed.sample_problem} is used")
    for entry in [*workload.entries.values(), *samples]:
        problem, most = entry.problem.for_arch(target.arch), settings.max_trials
        try:
            kernels = kernels_for(entry.spaces, problem, target, entry.timing.workspace_bytes)
        except Unsupported as refusal:
            progress.notice(f"{problem} is left out: {refusal}")
            continue
        if not (most or entry.spaces):
            most = _USUAL_SAMPLE
            progress.notice(
                f"where no file lists kernels, {most} of our own are drawn for each problem; "
                "--max-trials sets how many"
            )
        rng = random.Random(f"{settings.seed} {problem.id}")
        for kernel in rng.sample(kernels, min(most or len(kernels), len(kernels))):
            yield kernel, problem


def _record(wanted: _Wanted, compiled: CompiledCode, target: Target, suffix: str) -> dict[str, Any]:
    outcome = Failure("ok", "")
    try:
        require_fit(compiled, plan_launch(wanted.kernel, wanted.problems[0], target), target)
    except Unsupported as refusal:
        failed = isinstance(refusal, CompileFailed)
        outcome = Failure("compile_failed" if failed else "unsupported", str(refusal))
    return {
        "name": wanted.kernel.name,
        "file": None if compiled.failure else f"{wanted.kernel.name}-{compiled.key[:8]}{suffix}",
        **outcome._asdict(),
        "problems": list(map(str, wanted.problems)),
        "resources": {name: used._asdict() for name, used in compiled.resources.items()},
    }


class _Plan(NamedTuple):
    """A _Plan holds what is to be compiled. `entries` gives a result's records, and their code."""

    toolchain: Toolchain
    compiler: str
    requests: Collection[CompileRequest]
    entries: Callable[[CompileRequest, CompiledCode], Iterable[tuple[dict[str, Any], bytes]]]


def _plan_generated(
    workload: Workload, target: Target, settings: Settings, progress: Progress
) -> _Plan | None:
    if not (chosen := list(_chosen(workload, target, settings, progress))):
        return None
    toolchain = working_toolchain(target.arch)
    by_source: dict[CompileRequest, dict[Kernel, _Wanted]] = defaultdict(dict)
    for kernel, problem in chosen:
        sharing = by_source[request_for(kernel, problem, target, toolchain)]
        sharing.setdefault(kernel, _Wanted(kernel, [])).problems.append(problem)
    return _Plan(
        toolchain,
        toolchain.identity,
        by_source,
        lambda request, compiled: (
            (_record(wanted, compiled, target, toolchain.suffix), compiled.code)
            for wanted in by_source[request].values()
        ),
    )


def _plan_triton(
    workload: Workload, target: Target, settings: Settings, progress: Progress
) -> _Plan | None:
    programs = programs_to_compile(settings, target)
    compiler = "; ".join(f"{name} {each.identity()}" for name, each in programs.items())
    if not (wanted := wanted_configs(programs, workload, target, settings, progress)):
        return None
    return _Plan(
        Toolchain(PYTHON_CALL, "", target.arch, ()),
        compiler,
        wanted,
        lambda request, compiled: wanted[request].entries(compiled, target),
    )


def compile_workload(
    workload: Workload, arch: str | None, settings: Settings, output: Path, progress: Progress
) -> tuple[list[str], bool]:
    """Returns lines for the user, and whether everything compiled."""
    target = _target(workload, arch)
    check_provider_names(settings.providers, None)
    is_triton = settings.kernels or set(settings.providers) - {KERNEL}
    make_plan = _plan_triton if is_triton else _plan_generated
    if not (plan := make_plan(workload, target, settings, progress)):
        raise SweepError(f"no kernel for {target.arch} is left; `sweep plan` tells more")

    records, totals = list[dict[str, Any]](), CompileTotals(cores=usable_cores())
    totals.note_activity(True)
    with closing(compile_all(plan.toolchain, plan.requests, totals.cores)) as codes:
        for request, compiled in codes:
            totals.add(compiled)
            for record, code in plan.entries(request, compiled):
                records.append(record)
                if record["file"]:
                    write_file(output / record["file"], code)
                else:
                    progress.notice(f"{record['name']}: {compiled.failure}")
            progress.count_compiled(totals.sources, len(plan.requests) - totals.sources)
    totals.note_activity(False)

    records.sort(key=lambda record: (record["name"], record["problems"]))
    about = {"arch": target.arch, "compiler": plan.compiler, "compiling": asdict(totals)}
    write_file(output / INDEX, json_bytes(about | {"kernels": records}))
    outcomes = Counter(record["status"] for record in records)
    lines = [
        f"{count(len(records), 'kernel')} for {target.arch} by {plan.compiler}: "
        f"{outcomes['ok']:,} fit to run, {outcomes['unsupported']:,} that spill or overflow LDS, "
        f"{outcomes['compile_failed']:,} failed",
        str(totals),
        f"{output / INDEX} lists them",
    ]
    return lines, not totals.failed
