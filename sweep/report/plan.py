"""This module presents what a run would do, as text and as JSON, for `sweep plan`."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from operator import attrgetter
from textwrap import shorten
from typing import Any

from rich.console import Console

from sweep.core.dtypes import why_gpu_lacks
from sweep.core.errors import Unsupported
from sweep.core.fields import MX
from sweep.core.gpus import has_mx
from sweep.core.problem import Problem
from sweep.core.units import count, format_bytes
from sweep.core.workload import Timing, Workload
from sweep.report.console import say
from sweep.report.spaces import print_spaces, spaces_as_dicts
from sweep.report.table import Table

_MOST_ROWS, _MEMBERS_WIDTH = 100, 60
_SIZES = ("m", "n", "k", *(f"{prefix}{name}" for prefix in ("ld", "stride_") for name in "abcde"))
_without_sizes = attrgetter(*(each.name for each in fields(Problem) if each.name not in _SIZES))


def _refusal(problem: Problem, arch: str | None) -> str | None:
    try:
        problem.for_arch(arch or "").operation.require_measurable()
    except Unsupported as refusal:
        return str(refusal)
    if not arch:
        return None
    if MX in problem.blocks.values() and not has_mx(arch):
        return f"{arch} has no MX scales"
    types = filter(None, (*problem.types, problem.bias_type, problem.e_type))
    return next(filter(None, (why_gpu_lacks(dtype, arch) for dtype in types)), None)


def find_refusals(problems: Iterable[Problem], arch: str | None) -> dict[Problem, str]:
    """Returns the problems that cannot run, each with its reason."""
    by_kind: dict[object, str | None] = {}
    found = {}
    for problem in problems:
        # A log has many sizes of few kinds, and only in a batch do the sizes matter here.
        key = _without_sizes(problem) if problem.batch == 1 else problem
        if key not in by_kind:
            by_kind[key] = _refusal(problem, arch)
        if reason := by_kind[key]:
            found[problem] = reason
    return found


def _shown(problem: Problem, arch: str | None) -> Problem:
    return problem.for_arch(arch) if arch else problem


def plan_as_dict(
    workload: Workload, arch: str | None, solutions: Mapping[Problem, int]
) -> dict[str, Any]:
    refusals = find_refusals(workload.entries, arch)
    return {
        "entries": workload.listed,
        "problems": [
            {"problem_id": problem.id}
            | _shown(problem, arch).as_dict()
            | {
                "calls": entry.calls,
                "from_rocblas": entry.from_rocblas,
                "timing": vars(entry.timing),
                "solutions": solutions.get(problem),
                "unsupported": refusals.get(problem),
                "layers": list(workload.layer_names.get(problem, ())),
            }
            for problem, entry in workload.entries.items()
        ],
        "sequences": [
            {
                "name": sequence.name,
                "timing": asdict(sequence.timing),
                "use_graph": sequence.use_graph,
                "layers": [
                    {
                        "name": layer.name,
                        "problem_id": layer.problem and layer.problem.id,
                        "algo_index": layer.algo_index,
                    }
                    for layer in sequence.layers
                ],
            }
            for sequence in workload.sequences
        ],
        "fork_combinations": workload.fork_combinations,
        "spaces": spaces_as_dicts(workload, arch),
        "skipped": workload.skipped.as_dicts(),
        "notes": workload.notes.as_dicts(),
    }


def _timing(timing: Timing) -> str:
    words = [f"{timing.cold:,} cold + {timing.hot:,} hot"]
    if timing.rotating_bytes is not None:
        words.append(f"rotating {format_bytes(timing.rotating_bytes)}")
    if timing.workspace_bytes != Timing.workspace_bytes:
        words.append(f"workspace {format_bytes(timing.workspace_bytes)}")
    if timing.flush:
        words.append("flush")
    return ", ".join(words)


def _described(problem: Problem) -> str:
    """Describes a problem with what `str` leaves out, so that distinct problems look distinct."""
    words = [str(problem)]
    if problem.alpha != 1:
        words.append(f"alpha={problem.alpha:g}")
    if problem.c_type != problem.d_type:
        words.append(f"c_type={problem.c_type}")
    if problem.bias_type not in (None, problem.d_type):
        words.append(f"bias_type={problem.bias_type}")
    if problem.members:
        words.append(shorten(" ".join(map(str, problem.members)), _MEMBERS_WIDTH))
    for name in "abcd":
        layout = problem.layout(name)
        if layout.stride != layout.ld * layout.cols:
            words.append(f"stride_{name}={layout.stride}")
    return " ".join(words)


def print_plan(
    console: Console, workload: Workload, arch: str | None, solutions: Mapping[Problem, int]
) -> None:
    entries, names = list(workload.entries.items()), workload.layer_names
    rows = [
        [
            _described(_shown(problem, arch)),
            problem.compute_type,
            f"{problem.lda}/{problem.ldb}/{problem.ldc}/{problem.ldd}",
            f"{entry.calls:,}",
            f"{problem.flops / 1e9:,.3f}",
            _timing(entry.timing),
            *([f"{solutions[problem]:,}"] if solutions else []),
            *([", ".join(names.get(problem, ()))] if names else []),
        ]
        for problem, entry in entries[:_MOST_ROWS]
    ]
    headers = ["problem", "compute", "ld a/b/c/d", ">calls", ">GFLOP", "timing"]
    if solutions:
        headers.append(">solutions")
    if names:
        headers.append("layer")
    if rows:
        console.print(Table(headers, rows))
    if len(entries) > _MOST_ROWS:
        say(console, f"... and {len(entries) - _MOST_ROWS:,} more, which --json lists")
    say(console, f"{count(len(entries), 'distinct problem')} from {workload.listed:,} listed")
    for sequence in workload.sequences:
        how = "one graph" if sequence.use_graph else "separate launches"
        layers = count(len(sequence.layers), "layer")
        say(console, f"{sequence.name}: {layers} timed as one pass, by {how}")
    print_spaces(console, workload, arch)
    refusals = list(find_refusals(workload.entries, arch).items())
    for problem, reason in refusals[:_MOST_ROWS]:
        say(console, f"cannot run {problem}: {reason}", "yellow")
    if len(refusals) > _MOST_ROWS:
        say(console, f"... and {len(refusals) - _MOST_ROWS:,} more that cannot run", "yellow")
    for line in workload.skipped.lines():
        say(console, f"left out: {line}", "yellow")
    for line in workload.notes.lines():
        say(console, f"note: {line}", "yellow")
