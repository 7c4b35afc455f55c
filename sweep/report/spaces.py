"""This module shows how many of a kernel space's combinations are rejected, merged or distinct."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rich.console import Console

from sweep.core.errors import Unsupported
from sweep.core.kernel_spaces import Forks, Recipe
from sweep.core.problem import Problem
from sweep.core.units import count
from sweep.core.workload import ListedSpace, Workload
from sweep.kernels.space_summary import MOST_EXAMINED, SpaceSummary, summarize_space
from sweep.kernels.targets import target_for
from sweep.report.console import say

_USUAL_ARCH = "gfx942"
_PROBLEMS_PER_RECIPE = 3
# Counting is what makes a plan slow, so it ends with the space that passes this many combinations.
_MOST_COUNTED = 2 * MOST_EXAMINED


class _Count(NamedTuple):
    problem: Problem
    summary: SpaceSummary | None
    unsupported: str | None = None


class _SpaceReport(NamedTuple):
    listed: ListedSpace
    arch: str
    arch_from: str  # "--arch", "file" or "default"
    counts: list[_Count]  # empty once _MOST_COUNTED is passed


def _arch_for(listed: ListedSpace, asked: str | None) -> tuple[str, str]:
    if asked:
        return asked, "--arch"
    if listed.hardware:
        try:
            return target_for(listed.hardware.arch).arch, "file"
        except Unsupported:
            pass  # an old config's GPU, whose forks are still worth counting
    return _USUAL_ARCH, "default"


def _take_count(workload: Workload, listed: ListedSpace, problem: Problem, arch: str) -> _Count:
    # Only a real size says how much workspace a split needs.
    space, units, workspace_bytes = listed.space, 0, None
    if isinstance(space, Recipe):
        units = space.compute_units or 0
        if entry := workload.entries.get(problem):
            workspace_bytes = entry.timing.workspace_bytes
    problem = problem.for_arch(arch)
    try:
        problem.operation.require_measurable()
        summary = summarize_space(space, problem, target_for(arch, units), workspace_bytes)
    except Unsupported as refusal:
        return _Count(problem, None, str(refusal))
    return _Count(problem, summary)


def _space_reports(workload: Workload, asked: str | None) -> Iterator[_SpaceReport]:
    counted = 0
    for listed in workload.spaces:
        arch, arch_from = _arch_for(listed, asked)
        real = listed.problems[:_PROBLEMS_PER_RECIPE] if isinstance(listed.space, Recipe) else ()
        problems = (real or [listed.sample_problem]) if counted < _MOST_COUNTED else []
        problems = [] if workload.generator else problems  # only it can say which forks are valid
        counts = [_take_count(workload, listed, problem, arch) for problem in problems]
        counted += sum(min(each.summary.examined, MOST_EXAMINED) for each in counts if each.summary)
        yield _SpaceReport(listed, arch, arch_from, counts)


def _ignored(report: _SpaceReport) -> dict[str, str]:
    summaries = [each.summary for each in report.counts if each.summary]
    return {name: why for summary in summaries for name, why in summary.ignored.items()}


def _count_as_dict(found: _Count) -> dict[str, Any]:
    summary = found.summary
    return {
        "problem": str(found.problem),
        "unsupported": found.unsupported,
        "raw": summary and summary.raw,
        "examined": summary and summary.examined,
        "rejected": summary and dict(summary.rejected),
        "merged": summary and summary.merged,
        "distinct": summary and len(summary.kernels),
    }


def spaces_as_dicts(workload: Workload, arch: str | None) -> list[dict[str, Any]]:
    return [
        {
            "space_id": space.id,
            "place": report.listed.place,
            "combinations": space.combinations if isinstance(space, Forks) else None,
            "recipe": None if isinstance(space, Forks) else space.as_dict(),
            "problems": len(report.listed.problems),
            "arch": report.arch,
            "arch_from": report.arch_from,
            "no_effect": _ignored(report),
            "counts": list(map(_count_as_dict, report.counts)),
        }
        for report in _space_reports(workload, arch)
        for space in [report.listed.space]
    ]


def _print_count(console: Console, found: _Count) -> None:
    if not (summary := found.summary):
        say(console, f"  {found.problem}: no kernels: {found.unsupported}", "yellow")
        return
    sampled = f"; of a sample of {summary.examined:,}" if summary.examined < summary.raw else ""
    say(
        console,
        f"  {found.problem}: {summary.raw:,} raw{sampled}, "
        f"{sum(summary.rejected.values()):,} rejected, {summary.merged:,} merged, "
        f"{len(summary.kernels):,} distinct",
        "" if summary.kernels else "yellow",
    )
    for reason, number in summary.rejected.items():
        say(console, f"    {number:,} rejected: {reason}")


def print_spaces(console: Console, workload: Workload, arch: str | None) -> None:
    if workload.generator:
        forks = workload.fork_combinations
        what = count(forks, "combination") if forks else "GEKO's recipe"
        say(
            console,
            f"{workload.generator} builds the kernels of {what}, and decides which are valid",
        )
        return
    uncounted = 0
    for report in _space_reports(workload, arch):
        listed = report.listed
        if not report.counts:
            uncounted += 1
            continue
        origin = {"--arch": "from --arch", "file": "from the file"}.get(
            report.arch_from, "by default; --arch chooses"
        )
        if isinstance(listed.space, Forks):
            what, how = count(listed.space.combinations, "combination"), "counted at one size"
        else:
            what, how = "GEKO's recipe", f"counted for {len(report.counts)}"
        problems = count(len(listed.problems), "problem")
        say(console, f"{listed.place}: {what} for {problems}, {how} on {report.arch} ({origin})")
        for found in report.counts:
            _print_count(console, found)
        ignored = _ignored(report)
        for why in dict.fromkeys(ignored.values()):
            names = ", ".join(name for name in ignored if ignored[name] == why)
            say(console, f"  no effect: {names} ({why})")
    if uncounted:
        say(console, f"... and {count(uncounted, 'more space')}, too large to count with these")
