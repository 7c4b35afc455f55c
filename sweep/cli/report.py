"""This module defines the command that writes a run's report."""

from pathlib import Path
from typing import Annotated

import typer

from sweep.cli.options import RunFolder, option
from sweep.core.errors import InputError, SweepError
from sweep.export.writing import write_file
from sweep.report.console import make_console, say
from sweep.report.page import render_report
from sweep.store.merge import REPORT
from sweep.store.stored import StoredRun

commands = typer.Typer()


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
