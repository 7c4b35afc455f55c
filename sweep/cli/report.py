"""This module defines the commands that work on stored runs: show, merge and report."""

from pathlib import Path
from typing import Annotated

import typer

from sweep.app.merge import merge_runs
from sweep.cli.options import RunFolder, option
from sweep.core.errors import InputError, SweepError
from sweep.exporters.writing import write_file
from sweep.readers.run import stored_workload
from sweep.report.console import make_console, say
from sweep.report.page import render_report
from sweep.report.problem import find_problems, print_problem
from sweep.report.summary import print_summary
from sweep.store.merge import REPORT
from sweep.store.stored import StoredRun

commands = typer.Typer()


@commands.command()
def show(
    run: RunFolder,
    problem: Annotated[
        str | None, typer.Argument(metavar="[PROBLEM]", help="A problem_id, or MxNxK.")
    ] = None,
) -> None:
    """Show a run's winners, or one problem's runners-up, failures and bench commands."""
    stored, console = StoredRun(run), make_console()
    if problem is None:
        print_summary(console, stored_workload(stored), stored)
    for id in () if problem is None else find_problems(stored, problem):
        print_problem(console, stored, id)


@commands.command()
def merge(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="A later one outranks an earlier.")
    ],
    output: Annotated[str, option("-o --output", "DIR_OR_URI", "A new run folder.")],
) -> None:
    """Join runs that were measured under the same conditions. Needs no GPU."""
    merge_runs(runs, output)


@commands.command()
def report(
    run: RunFolder,
    output: Annotated[
        str | None, option("-o --output", "FILE", f"By default {REPORT} in the run's folder.")
    ] = None,
) -> None:
    """Write a run's report, even while it is running. Needs no GPU, and does not start Ray."""
    if output and "://" in output:
        raise InputError("-o", "must be a local path here; without it, the page goes into RUN")
    page = render_report(stored := StoredRun(run))
    own = stored.files.local and stored.files.local / REPORT
    if output and not (own and Path(output).expanduser().resolve() == own.resolve()):
        write_file(Path(output).expanduser(), page)
    else:
        output = f"{stored.location.rstrip('/')}/{REPORT}"
        try:
            stored.files.write(REPORT, page)
        except SweepError as error:
            raise InputError(output, "cannot be written; name another file with -o") from error
    say(make_console(), f"The report is {output}")
