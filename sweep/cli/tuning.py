"""This module defines the commands that plan and measure: run, plan, replay and doctor."""

import json
from typing import Annotated

import typer

from sweep.app.doctor import examine, examine_checkout
from sweep.app.inputs import NO_SIZES, count_solutions, draft_workload
from sweep.app.replay.replay import replay as replay_recording
from sweep.app.run import tune
from sweep.app.tensile import review_spaces
from sweep.cli.options import (
    BAD_INPUT,
    INCOMPLETE,
    READING_OPTIONS,
    AsJson,
    Inputs,
    option,
    with_run_options,
)
from sweep.core.options import OPTIONS, RunOptions
from sweep.report.console import make_console
from sweep.report.plan import plan_as_dict, print_plan
from sweep.schedule.device_filter import read_arch
from sweep.tensile.discovery import open_checkout

commands = typer.Typer()


@commands.command()
@with_run_options(*OPTIONS)
def run(options: RunOptions, inputs: Inputs = None) -> None:
    """Tune a workload, and print and store each problem's winner."""
    if not tune(inputs or [], options).complete:
        raise typer.Exit(INCOMPLETE)


@commands.command()
@with_run_options(*READING_OPTIONS, "providers", "tensile")
def plan(
    options: RunOptions,
    inputs: Inputs = None,
    arch: Annotated[
        str | None, option("--arch", "ARCH", "Count kernels, and show fp8, as on gfx942 or gfx950.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run would do. Needs no GPU, and does not start Ray."""
    workload = draft_workload(inputs or [], options)
    for place in workload.unsized:
        workload.notes.add(place, NO_SIZES)
    if options.tensile:
        review_spaces(workload, open_checkout(options.tensile))
    arch = arch and read_arch(arch)
    if arch and any(each.arch != arch for each in workload.file_settings.hardware):
        workload.forget_hardware()
    solutions = count_solutions(workload, options.providers)
    if as_json:
        print(json.dumps(plan_as_dict(workload, arch, solutions)))
    else:
        print_plan(make_console(), workload, arch, solutions)


@commands.command()
@with_run_options("output", "verbose", "search", "max_trials", "seed")
def replay(
    options: RunOptions,
    recording: Annotated[
        str, typer.Argument(metavar="MATRIX", help="A CSV table of times, or an earlier run.")
    ],
) -> None:
    """Search and race on recorded times. Needs no GPU, and does not start Ray."""
    if not replay_recording(recording, options):
        raise typer.Exit(INCOMPLETE)


@commands.command()
@with_run_options("providers", "tensile", "build_timeout_s")
def doctor(options: RunOptions) -> None:
    """Report devices and libraries, check a GEMM on each, and say how to mend what is missing."""
    is_healthy = examine(console := make_console(), options.providers)
    if not ((not options.tensile or examine_checkout(console, options)) and is_healthy):
        raise typer.Exit(BAD_INPUT)
