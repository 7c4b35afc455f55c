"""This module defines the command that checks whether a run's gains hold on this machine."""

import json
from dataclasses import replace
from typing import Annotated

import typer

from sweep.app.verify import verify as verify_run
from sweep.cli.options import AsJson, RunFolder, option, with_run_options
from sweep.core.options import OPTIONS, RunOptions
from sweep.report.console import make_console
from sweep.report.verification import print_verification, verification_as_dict

DOES_NOT_HOLD = 1

commands = typer.Typer()


@commands.command()
@with_run_options("workers", "address", "verbose")
def verify(
    options: RunOptions,
    run: RunFolder,
    load: Annotated[
        str,
        option(
            "--load",
            "steady|auto|burst",
            "auto is quicker: it uses sustained load only where the run did.",
        ),
    ] = "steady",
    as_json: AsJson = False,
) -> None:
    """Check and time a run's winners again. Exits with 1 if one is wrong, or loses."""
    found = verify_run(run, replace(options, load=OPTIONS["load"].read(load)))
    if as_json:
        print(json.dumps(verification_as_dict(found)))
    else:
        for each in found:
            print_verification(make_console(), each)
    if any(each.faults for each in found):
        raise typer.Exit(DOES_NOT_HOLD)
