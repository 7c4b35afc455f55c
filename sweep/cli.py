"""The `sweep` command."""

import io
import json
import sys
from dataclasses import replace
from typing import Annotated, Any

import typer

from sweep import api
from sweep.display.console import make_console, say
from sweep.display.plan import plan_as_dict, print_plan
from sweep.doctor import examine
from sweep.errors import SweepError
from sweep.options import search_settings
from sweep.replay.replay import replay as replay_recording
from sweep.request import count_solutions, load_workload
from sweep.schedule.pins import read_arch
from sweep.version import VERSION

_INCOMPLETE, _BAD_INPUT, _INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Find the fastest correct GEMM solution for every problem in a workload.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(name: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(*name.split(), metavar=metavar, help=text, rich_help_panel=panel)


_WHAT, _WHERE, _HOW = "What it tries", "Where it runs", "How it measures"
Many = list[str] | None
Inputs = Annotated[
    Many,
    typer.Argument(
        metavar="INPUT...", help="Bench scripts or logs, sequence YAML, or gemm-sweep YAML."
    ),
]
Sizes = Annotated[Many, _option("--size", "MxNxK[xBATCH]", "A problem to add. Repeatable.")]
Dtype = Annotated[str, _option("--dtype", "TYPE", "The type of --size problems.")]
Trans = Annotated[str, _option("--trans", "NN|NT|TN|TT", "The transposes of --size problems.")]
Providers = Annotated[
    Many,
    _option(
        "--provider", "NAME", "hipblaslt, cublaslt, numpy, or your own as module:Class. Repeatable."
    ),
]
Output = Annotated[
    str | None,
    _option(
        "-o --output",
        "DIR_OR_URI",
        "The run folder; by default one under sweep-runs/. The same command resumes it.",
    ),
]
SearchOption = Annotated[
    str,
    _option(
        "--search",
        "STRATEGY",
        "exhaustive, random, genetic or model. auto is exhaustive where that fits, else model.",
        _WHAT,
    ),
]
MaxTrials = Annotated[
    int | None, _option("--max-trials", "N", "Distinct solutions to try per problem.", _WHAT)
]
Seed = Annotated[int, _option("--seed", "N", "For the data, searches and order of trials.", _WHAT)]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gemm-sweep {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


@app.command()
def run(
    inputs: Inputs = None,
    output: Output = None,
    sizes: Sizes = None,
    dtype: Dtype = "f32",
    trans: Trans = "NN",
    providers: Providers = None,
    deny: Annotated[
        Many, _option("--deny", "SOLUTION", "A name, glob or index to keep out. Repeatable.")
    ] = None,
    search: SearchOption = "auto",
    max_trials: MaxTrials = None,
    budget: Annotated[
        str | None,
        _option("--budget", "DURATION", "Such as 10m, from when the first worker is ready.", _WHAT),
    ] = None,
    top: Annotated[
        str | None,
        _option("--top", "SHARE", "Such as 95%: drop the lightest problems beyond it.", _WHAT),
    ] = None,
    device: Annotated[
        str, _option("--device", "auto|hip|cuda|cpu", "auto takes the GPUs, if any.", _WHERE)
    ] = "auto",
    workers: Annotated[
        int | None,
        _option("--workers", "N", "By default one per GPU. On a cluster, the most to use.", _WHERE),
    ] = None,
    address: Annotated[
        str | None, _option("--address", "HOST:PORT|auto", "A running Ray cluster.", _WHERE)
    ] = None,
    arch: Annotated[
        Many, _option("--arch", "ARCH", "Use only gfx942, or gfx950. Repeatable.", _WHERE)
    ] = None,
    accelerator: Annotated[
        Many,
        _option(
            "--accelerator", "TYPE", "Use only such nodes: MI300X, MI355X. Repeatable.", _WHERE
        ),
    ] = None,
    wait: Annotated[
        str, _option("--wait", "DURATION", "How long to wait with no worker.", _WHERE)
    ] = "20m",
    protocol: Annotated[
        str,
        _option(
            "--protocol", "race|fixed", "fixed gives every solution the cold and hot counts.", _HOW
        ),
    ] = "race",
    validate: Annotated[
        str, _option("--validate", "contenders|all|off", "Whose output is checked.", _HOW)
    ] = "contenders",
    cold: Annotated[
        int | None, _option("--cold", "N", "Untimed launches; outranks the files.", _HOW)
    ] = None,
    hot: Annotated[
        int | None, _option("--hot", "N", "Timed launches; outranks the files.", _HOW)
    ] = None,
    rotating_mib: Annotated[
        int | None,
        _option("--rotating-mib", "MIB", "Operand copies to cycle through; 0 for none.", _HOW),
    ] = None,
    workspace_mib: Annotated[
        int | None, _option("--workspace-mib", "MIB", "The most that a solution may need.", _HOW)
    ] = None,
    launch_timeout: Annotated[
        str,
        _option(
            "--launch-timeout", "DURATION", "The least time before a launch counts as hung.", _HOW
        ),
    ] = "10s",
    seed: Seed = 0,
) -> None:
    """Tune a workload, and print and store each problem's winner."""
    given = {name: value for name, value in locals().items() if value is not None}
    if not api.run(**given).complete:
        raise typer.Exit(_INCOMPLETE)


@app.command()
def plan(
    inputs: Inputs = None,
    sizes: Sizes = None,
    dtype: Dtype = "f32",
    trans: Trans = "NN",
    arch: Annotated[
        str | None, _option("--arch", "ARCH", "Show fp8 as gfx942 or gfx950 has it.")
    ] = None,
    providers: Providers = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what a run would do. Needs no GPU, and does not start Ray."""
    workload = load_workload(inputs or [], sizes or [], dtype, trans)
    arch = arch and read_arch(arch)
    solutions = count_solutions(workload, providers or [])
    if as_json:
        print(json.dumps(plan_as_dict(workload, arch, solutions)))
    else:
        print_plan(make_console(), workload, arch, solutions)


@app.command()
def replay(
    recording: Annotated[
        str, typer.Argument(metavar="MATRIX", help="A CSV table of times, or an earlier run.")
    ],
    output: Output = None,
    search: SearchOption = "auto",
    max_trials: MaxTrials = None,
    seed: Seed = 0,
) -> None:
    """Search and race on recorded times. Needs no GPU, and does not start Ray."""
    settings = replace(search_settings(search, max_trials, seed), validate="off")
    if not replay_recording(recording, output or "", settings):
        raise typer.Exit(_INCOMPLETE)


@app.command()
def doctor(providers: Providers = None) -> None:
    """Report devices and libraries, check a GEMM on each, and say how to mend what is missing."""
    if not examine(make_console(), tuple(providers or ())):
        raise typer.Exit(_BAD_INPUT)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be any bytes
    try:
        app(prog_name="sweep")
    except SweepError as error:
        say(make_console(stderr=True), f"error: {error}", "red")
        sys.exit(_BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
