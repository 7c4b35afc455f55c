"""This module defines the command that compares two runs."""

import json
from typing import Annotated

import typer

from sweep.analysis.compare.noise import THRESHOLD
from sweep.analysis.compare.runs import compare as compare_runs
from sweep.cli.options import AsJson, option
from sweep.core.values import Value
from sweep.report.comparison import comparison_as_dict, print_comparison, print_warnings
from sweep.report.console import make_console
from sweep.store.stored import StoredRun

REGRESSED = 1

commands = typer.Typer()


@commands.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The baseline: a run's folder or URI.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to judge against it.")],
    threshold: Annotated[
        str,
        option(
            "--threshold",
            "SHARE",
            "How far one problem's time may move by chance. The margin is wider among many "
            "problems, and narrower for the whole workload.",
        ),
    ] = f"{THRESHOLD:.0%}",
    strict: Annotated[
        bool, typer.Option("--strict", help="Also exit with 1 unless everything was compared.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show regressions and gains beyond noise. Exits with 1 if B has a regression."""
    share = Value(threshold, "the value", "--threshold").share(barred=1)
    comparison = compare_runs(StoredRun(a), StoredRun(b), share)
    print_warnings(make_console(stderr=True), comparison)
    if as_json:
        print(json.dumps(comparison_as_dict(comparison)))
    else:
        print_comparison(make_console(), comparison)
    if comparison.regressions or (strict and not comparison.is_whole):
        raise typer.Exit(REGRESSED)
