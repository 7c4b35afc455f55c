"""This module turns the inputs and the reading options into a workload."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from sweep.core.errors import InputError, SweepError, Unsupported, describe
from sweep.core.options import RunOptions
from sweep.core.problem import Problem
from sweep.core.workload import Timing, Workload
from sweep.providers import built_in_providers, grid, kind_of
from sweep.providers.loading import UserCode, check_provider_names, load_providers
from sweep.readers import read_files
from sweep.readers.defaults import InputDefaults
from sweep.readers.run import shown
from sweep.readers.selection import name_patterns, read_conditions, select
from sweep.report.progress import Progress
from sweep.runtimes.cpu import CpuRuntime

NO_SIZES = (
    "this config has no sizes; add --size MxNxK[xBATCH], or a second file of lines "
    "such as `- Exact: [M, N, batch, K]`"
)


def load_workload(
    paths: Sequence[str], options: RunOptions, problems: Sequence[Problem] = ()
) -> Workload:
    """Returns the workload of the files, the `--size` options and the problems given as objects."""
    workload = draft_workload(paths, options, problems)
    if workload.unsized:
        raise InputError(workload.unsized[0], NO_SIZES)
    return workload


def draft_workload(
    paths: Sequence[str], options: RunOptions, problems: Sequence[Problem] = ()
) -> Workload:
    """Works like `load_workload`, but a config may lack sizes, so there may be no problems."""
    if not (paths or options.sizes or problems):
        raise SweepError("there is nothing to tune; give an input file, or --size MxNxK")
    conditions = read_conditions(options.only)
    defaults = InputDefaults(
        options.dtype,
        options.trans,
        options.batch,
        name_patterns(conditions),
        options.order,
        for_tensile=bool(options.tensile),
        options=options,
    )
    workload = read_files(paths, options.sizes, defaults)
    for problem in problems:
        workload.add(problem.checked(), Timing())
    select(workload, conditions)
    if not workload.entries and not workload.unsized:
        left_out = "; ".join(workload.skipped.lines()[:5])
        raise InputError(
            ", ".join(map(shown, paths)),
            "holds no GEMM that can be read"
            + (f". Left out: {left_out}" if left_out else "; add one"),
        )
    return workload


def providers_of_files(workload: Workload) -> tuple[str, ...]:
    """Returns the servers whose files the inputs are, unless some problem is from elsewhere."""
    each_entry = [
        [each.provider for each in entry.warm_starts if kind_of(each.provider).is_servers]
        for entry in workload.entries.values()
    ]
    named = tuple(dict.fromkeys(name for names in each_entry for name in names))
    if named and not all(each_entry):
        workload.notes.add("--provider", f"add {named[0]} to race the kernel that its file is for")
    return named if all(each_entry) else ()


def announce_notes(workload: Workload, progress: Progress) -> None:
    for line in workload.skipped.lines():
        progress.notice(f"left out: {line}")
    for line in workload.notes.lines():
        progress.notice(line)


def count_solutions(workload: Workload, names: Sequence[str]) -> dict[Problem, int]:
    """Counts the named providers' solutions on the CPU. A vendor's library needs its GPU."""
    check_provider_names(names, None)
    on_cpu = [name for name in names if ":" in name or name in built_in_providers("cpu")]
    for name in sorted(set(names) - set(on_cpu)):
        workload.notes.add("--provider", f"{name} needs its GPU, so its solutions are not counted")
    providers = load_providers(on_cpu, CpuRuntime(), UserCode.of_this_process()) if on_cpu else []
    counts = dict.fromkeys(workload.entries if providers else (), 0)
    for provider, (problem, entry) in product(providers, workload.entries.items()):
        try:
            with suppress(Unsupported):
                counts[problem] += grid.count_solutions(
                    provider.solutions(problem, entry.timing.workspace_bytes)
                )
            provider.release(problem)
        except Exception as error:
            raise InputError(
                "--provider", f"{provider.name} fails on {problem} ({describe(error)}); mend it"
            ) from error
    return counts
