"""This module exports each problem's best generated kernel to run without gemm-sweep."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.compute as pc

from sweep.compiler.code import CompiledCode
from sweep.compiler.compiler import usable_cores
from sweep.compiler.toolchains import Toolchain
from sweep.core.dtypes import DTYPES
from sweep.core.errors import InputError, SweepError, Unsupported
from sweep.core.problem import Problem
from sweep.core.tables import Row
from sweep.exporters.base import ExportFormat, ExportOptions, ExportResult
from sweep.exporters.writing import json_bytes, write_files
from sweep.kernels.compiling import build_identity, request_for
from sweep.kernels.kernel import Kernel
from sweep.kernels.launch import POINTERS, plan_launch
from sweep.kernels.offline import compile_all, working_toolchain
from sweep.kernels.program import source
from sweep.kernels.targets import Target, target_for
from sweep.providers import KERNEL
from sweep.store.manifest_types import StoredDevice
from sweep.store.stored import StoredRun

EXAMPLE = "run_kernel.py"


class _Choice(NamedTuple):
    problem: Problem
    row: Row
    remark: str


class KernelExport(ExportFormat):
    """A KernelExport writes a folder for each problem's best generated kernel."""

    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        lines, written = list[str](), False
        for model, device in run.manifest["devices"].items():
            if device["runtime"] not in ("hip", "cuda"):
                lines.append(f"{model} is no GPU, so no kernel was generated for it")
            elif choices := list(_choices(run, model, lines)):
                lines += _write_model(model, device, choices, path)
                written = True
        if not written:
            why = lines[0] if lines else "it has no winners"
            raise InputError(
                run.location,
                f"has no generated kernel to export ({why}); "
                "tune on a GPU with --provider kernel, or with a Tensile or GEKO config",
            )
        lines += write_files(
            {path / EXAMPLE: (resources.files("sweep.exporters") / EXAMPLE).read_bytes()}
        )
        return ExportResult([*lines, f"`python {path / EXAMPLE} FOLDER` runs one"])


def _choices(run: StoredRun, model: str, lines: list[str]) -> Iterator[_Choice]:
    on_model = pc.field("device") == model
    ours = run.libraries.filter(on_model & (pc.field("provider") == KERNEL)).to_pylist()
    best_kernels = {row["problem_id"]: row for row in ours}
    for winner in run.winners.filter(on_model).to_pylist():
        problem = run.problems[winner["problem_id"]]
        if not winner["provider"]:
            lines.append(f"{problem} on {model}: it has no winner")
        elif best := winner if winner["provider"] == KERNEL else best_kernels.get(problem.id):
            remarks = [] if best["validated"] else ["it was not validated"]
            if best is not winner:
                remarks.append(
                    f"{winner['provider']} won at {winner['time_us']:,.2f} us, and this is the "
                    f"best generated kernel, at {best['time_us']:,.2f} us"
                )
            yield _Choice(problem, best, "; ".join(remarks))
        else:
            lines.append(f"{problem} on {model}: no generated kernel finished its race")


def _write_model(
    model: str, device: StoredDevice, choices: list[_Choice], output: Path
) -> Iterator[str]:
    target = target_for(device["arch"], device["compute_units"])
    # Compile for the target with the features that it had when it was timed.
    versions = [worker["versions"] for worker in device["workers"].values()]
    toolchain = working_toolchain(versions[0].get("target", target.arch))
    identity = build_identity(toolchain)
    if (timed := device["builds"].get(KERNEL, identity)) != identity:
        yield f"{model}: the kernels were timed as {timed}, and are rebuilt here as {identity}"
    try:
        kernels = [Kernel.from_name(choice.row["solution"]) for choice in choices]
        problems = [choice.problem.for_arch(target.arch) for choice in choices]
        pairs = zip(kernels, problems, strict=True)
        requests = [request_for(kernel, problem, target, toolchain) for kernel, problem in pairs]
    except (ValueError, Unsupported) as error:
        raise SweepError(f"{error}; export with the gemm-sweep that made the run") from error
    with closing(compile_all(toolchain, requests, usable_cores())) as finished:
        codes = dict(finished)
    for choice, kernel, problem, request in zip(choices, kernels, problems, requests, strict=True):
        if (compiled := codes[request]).failure:
            raise SweepError(
                f"{kernel.name}: {compiled.failure}; export where the run was measured"
            )
        sizes, place = f"{problem.m}x{problem.n}x{problem.k}", re.sub(r"\W+", "_", model)
        folder = output / f"{sizes}-{choice.problem.id[:8]}-{place}"
        measured = {name: choice.row[name] for name in ("device", "time_us", "validated")}
        launch = _describe(kernel, problem, target, toolchain, compiled)
        files = {
            launch["source"]: source(kernel, problem, target).encode(),
            launch["code_object"]: compiled.code,
            "launch.json": json_bytes(measured | launch),
        }
        yield from write_files({folder / name: content for name, content in files.items()})
        yield f"{folder}: {problem} ({choice.remark})" if choice.remark else f"{folder}: {problem}"


def _describe(
    kernel: Kernel, problem: Problem, target: Target, toolchain: Toolchain, compiled: CompiledCode
) -> dict[str, Any]:
    plan = plan_launch(kernel, problem, target)
    inputs = {name: each.layout for name, each in problem.operation.inputs().items()}
    layouts = inputs | {name: problem.layout(name) for name in "cd"}
    return {
        "name": kernel.name,
        "runtime": "hip" if target.is_amd else "cuda",
        "target": toolchain.target,
        "compiler": toolchain.identity,
        "options": toolchain.options,
        "source": "kernel.hip",
        "code_object": f"kernel{toolchain.suffix}",
        "problem": problem.as_dict(),
        "steps": [step._asdict() for step in plan.steps],
        "pointers": POINTERS,
        "operands": {
            name: layout._asdict()
            | {"numpy_type": DTYPES[layout.dtype].numpy_name, "elements": layout.span}
            for name, layout in layouts.items()
        },
        "workspace_bytes": plan.workspace_bytes,
        "call": [
            {"name": name, "type": _c_type(kind), "value": getattr(plan.call, name)}
            for name, kind, *_ in plan.call._fields_
        ],
        "multiples": plan.requirements,
        "resources": {name: used._asdict() for name, used in compiled.resources.items()},
    }


def _c_type(kind: Any) -> str:
    """Names a ctypes type by its width, as in int64, where ctypes would say long."""
    names = "float", "double", "int32", "uint32", "int64", "uint64"
    return next(name for name in names if getattr(ctypes, f"c_{name}") is kind)
