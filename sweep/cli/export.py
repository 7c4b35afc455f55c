"""This module defines the commands that write files for other software, and check them."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sweep.app.compile import compile_workload
from sweep.app.inputs import announce_notes, draft_workload
from sweep.cli.options import (
    INCOMPLETE,
    READING_OPTIONS,
    AsJson,
    Inputs,
    RunFolder,
    option,
    with_run_options,
)
from sweep.core.errors import InputError
from sweep.core.options import OPTIONS, RunOptions
from sweep.core.units import MIB
from sweep.core.values import Value
from sweep.exporters.check import check_file, write_uncovered
from sweep.exporters.deploy import MIN_GAIN
from sweep.exporters.formats import FORMATS, export_run
from sweep.report.console import make_console, say
from sweep.report.progress import Progress
from sweep.schedule.device_filter import read_arch

commands = typer.Typer()


def _local(output: str) -> Path:
    if "://" in output:
        raise InputError("-o", "must be a local path here; copy the files afterwards")
    return Path(output).expanduser()


@commands.command("compile")
@with_run_options(*READING_OPTIONS, "providers", "kernels", "max_trials", "seed")
def compile_kernels(
    options: RunOptions,
    output: Annotated[str, option("-o --output", "DIR", "For the code objects and index.json.")],
    inputs: Inputs = None,
    arch: Annotated[
        str | None, option("--arch", "ARCH", "gfx942, gfx950 or sm_90. By default the file's.")
    ] = None,
) -> None:
    """Write a code object for each generated kernel. Needs no GPU, and does not start Ray."""
    workload = draft_workload(inputs or [], options)
    with Progress(make_console(stderr=True)) as progress:
        announce_notes(workload, progress)
        arch = arch and read_arch(arch)
        lines, complete = compile_workload(workload, arch, options, _local(output), progress)
    say(make_console(), "\n".join(lines))
    if not complete:
        raise typer.Exit(INCOMPLETE)


@commands.command()
def export(
    run: RunFolder,
    form: Annotated[str, option("--format", "FORMAT", f"One of {', '.join(FORMATS)}.")],
    output: Annotated[
        str, option("-o --output", "PATH", "A file, or a folder for a format of several files.")
    ],
    min_gain: Annotated[
        str | None,
        option("--min-gain", "SHARE", f"The least gain to deploy; {MIN_GAIN:.0%} by default."),
    ] = None,
    like: Annotated[
        str | None,
        option("--like", "FILE", "The target's TunableOp results, for its validators and builds."),
    ] = None,
    model: Annotated[
        str | None, option("--model", "NAME", "A part of the device's name, if a run has several.")
    ] = None,
    workspace_mib: Annotated[
        str | None,
        option(
            "--workspace-mib", "MIB", "What the application gives hipBLASLt, if not its default."
        ),
    ] = None,
    logic: Annotated[
        str | None,
        option("--logic", "DIR", "The library's logic, which tensile-logic merges into."),
    ] = None,
    match_table: Annotated[
        str | None,
        option(
            "--match-table", "FILE", "A hipBLASLt build's MatchTable.yaml, for its own winners."
        ),
    ] = None,
    tensile: Annotated[
        str | None, option("--tensile", "CHECKOUT", "For the commands, if not the run's.")
    ] = None,
    device_name: Annotated[
        str | None,
        option(
            "--device-name", "NAME", "What vLLM or SGLang calls the GPU, if not as the run did."
        ),
    ] = None,
) -> None:
    """Write a run's results for other software. Needs no GPU, and does not start Ray."""
    share = None if min_gain is None else Value(min_gain, "the value", "--min-gain").share(barred=1)
    mib = None if workspace_mib is None else OPTIONS["workspace_bytes"].read(workspace_mib) // MIB
    lines, written = export_run(
        run,
        form,
        _local(output),
        like,
        min_gain=share,
        model=model,
        workspace_mib=mib,
        logic=logic,
        match_table=match_table,
        tensile=tensile,
        device_name=device_name,
    )
    say(make_console(), "\n".join(lines))
    if not written:
        raise typer.Exit(INCOMPLETE)


@commands.command()
def check(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A hipBLASLt or rocBLAS override file, TunableOp's results, aiter's table, "
            "the JSON configs of vLLM, SGLang or aiter, or Tensile's library logic.",
        ),
    ],
    log: Annotated[
        str | None,
        option("--log", "LOG", "Taken after deployment, for unused entries and coverage."),
    ] = None,
    min_coverage: Annotated[
        str | None,
        option(
            "--min-coverage", "SHARE", "Such as 90%: serving fewer of the log's calls is a fault."
        ),
    ] = None,
    uncovered: Annotated[
        str | None,
        option("--uncovered", "FILE", "Write the problems that it misses, as an input for a run."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List what a deployed file's consumer would ignore. Does not start Ray."""
    for flag, value in ("--min-coverage", min_coverage), ("--uncovered", uncovered):
        if value is not None and not log:
            raise InputError(flag, "needs --log; give a log that was taken after deployment")
    least = (
        None
        if min_coverage is None
        else Value(min_coverage, "the value", "--min-coverage").share(barred=None)
    )
    checked = check_file(file, log, least)
    if uncovered:
        checked.notes.extend(write_uncovered(checked.coverage, _local(uncovered)))
    if as_json:
        print(json.dumps(checked.as_dict(), indent=1))
    else:
        say(make_console(), "\n".join(checked.lines()))
    if checked.faults:
        raise typer.Exit(INCOMPLETE)
