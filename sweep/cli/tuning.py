"""The commands that plan and measure."""

import json
from typing import Annotated

import typer

from sweep import api
from sweep.cli.options import (
    BAD_INPUT,
    HOW,
    INCOMPLETE,
    WHAT,
    WHERE,
    Batch,
    Dtype,
    Inputs,
    Many,
    MaxTrials,
    Only,
    Order,
    Output,
    Providers,
    SearchOption,
    Seed,
    Sizes,
    Trans,
    option,
)
from sweep.display.console import make_console
from sweep.display.plan import plan_as_dict, print_plan
from sweep.doctor import examine
from sweep.options import read_given, search_settings
from sweep.replay.replay import replay as replay_recording
from sweep.request import NO_SIZES, count_solutions, draft_workload
from sweep.schedule.pins import read_arch

commands = typer.Typer()


@commands.command()
def run(
    inputs: Inputs = None,
    output: Output = None,
    sizes: Sizes = None,
    dtype: Dtype = None,
    trans: Trans = None,
    batch: Batch = None,
    order: Order = None,
    only: Only = None,
    providers: Providers = None,
    deny: Annotated[
        Many, option("--deny", "SOLUTION", "A name, glob or index to keep out. Repeatable.")
    ] = None,
    from_run: Annotated[
        Many,
        option("--from", "RUN", "Find an old run's winners by name, and try them first.", WHAT),
    ] = None,
    search: SearchOption = None,
    max_trials: MaxTrials = None,
    budget: Annotated[
        str | None,
        option("--budget", "DURATION", "Such as 10m, from when the first worker is ready.", WHAT),
    ] = None,
    top: Annotated[
        str | None,
        option("--top", "SHARE", "Such as 95%: drop the lightest problems beyond it.", WHAT),
    ] = None,
    device: Annotated[
        str, option("--device", "auto|hip|cuda|cpu", "auto takes the GPUs, if any.", WHERE)
    ] = "auto",
    workers: Annotated[
        int | None,
        option("--workers", "N", "By default one per GPU. On a cluster, the most to use.", WHERE),
    ] = None,
    address: Annotated[
        str | None, option("--address", "HOST:PORT|auto", "A running Ray cluster.", WHERE)
    ] = None,
    arch: Annotated[
        Many, option("--arch", "ARCH", "Use only gfx942, or gfx950. Repeatable.", WHERE)
    ] = None,
    accelerator: Annotated[
        Many,
        option("--accelerator", "TYPE", "Use only such nodes: MI300X, MI355X. Repeatable.", WHERE),
    ] = None,
    wait: Annotated[
        str, option("--wait", "DURATION", "How long to wait with no worker.", WHERE)
    ] = "20m",
    protocol: Annotated[
        str,
        option(
            "--protocol", "race|fixed", "fixed gives every solution the cold and hot counts.", HOW
        ),
    ] = "race",
    validate: Annotated[
        str | None,
        option(
            "--validate",
            "contenders|all|off",
            "Whose output is checked. By default contenders, unless a file asks for all.",
            HOW,
        ),
    ] = None,
    load: Annotated[
        str,
        option(
            "--load",
            "auto|steady|burst",
            "steady decides under sustained load, and burst in short turns. auto takes steady "
            "for the problems that throttle the device.",
            HOW,
        ),
    ] = "auto",
    cold: Annotated[
        int | None, option("--cold", "N", "Untimed launches; outranks the files.", HOW)
    ] = None,
    hot: Annotated[
        int | None, option("--hot", "N", "Timed launches; outranks the files.", HOW)
    ] = None,
    rotating_mib: Annotated[
        int | None,
        option("--rotating-mib", "MIB", "Operand copies to cycle through; 0 for none.", HOW),
    ] = None,
    workspace_mib: Annotated[
        int | None, option("--workspace-mib", "MIB", "The most that a solution may need.", HOW)
    ] = None,
    launch_timeout: Annotated[
        str,
        option(
            "--launch-timeout", "DURATION", "The least time before a launch counts as hung.", HOW
        ),
    ] = "10s",
    seed: Seed = 0,
) -> None:
    """Tune a workload, and print and store each problem's winner."""
    given = {name: value for name, value in locals().items() if value is not None}
    if not api.run(**given).complete:
        raise typer.Exit(INCOMPLETE)


@commands.command()
def plan(
    inputs: Inputs = None,
    sizes: Sizes = None,
    dtype: Dtype = None,
    trans: Trans = None,
    batch: Batch = None,
    order: Order = None,
    only: Only = None,
    arch: Annotated[
        str | None, option("--arch", "ARCH", "Count kernels, and show fp8, as on gfx942 or gfx950.")
    ] = None,
    providers: Providers = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what a run would do. Needs no GPU, and does not start Ray."""
    given = read_given(dtype, trans, batch, order)
    workload = draft_workload(inputs or [], sizes or [], given, only or [])
    for place in workload.unsized:
        workload.notes.add(place, NO_SIZES)
    arch = arch and read_arch(arch)
    if arch and any(each.arch != arch for each in workload.wishes.hardware):
        workload.forget_hardware()
    solutions = count_solutions(workload, providers or [])
    if as_json:
        print(json.dumps(plan_as_dict(workload, arch, solutions)))
    else:
        print_plan(make_console(), workload, arch, solutions)


@commands.command()
def replay(
    recording: Annotated[
        str, typer.Argument(metavar="MATRIX", help="A CSV table of times, or an earlier run.")
    ],
    output: Output = None,
    search: SearchOption = None,
    max_trials: MaxTrials = None,
    seed: Seed = 0,
) -> None:
    """Search and race on recorded times. Needs no GPU, and does not start Ray."""
    settings = search_settings(search, max_trials, seed)
    if not replay_recording(recording, output or "", settings):
        raise typer.Exit(INCOMPLETE)


@commands.command()
def doctor(providers: Providers = None) -> None:
    """Report devices and libraries, check a GEMM on each, and say how to mend what is missing."""
    if not examine(make_console(), tuple(providers or ())):
        raise typer.Exit(BAD_INPUT)
