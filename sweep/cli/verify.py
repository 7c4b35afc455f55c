"""The command that checks whether a run's gains hold on this machine."""

import json
from typing import Annotated

import typer

from sweep import api
from sweep.cli.options import option
from sweep.display.console import make_console
from sweep.display.verification import print_verification, verification_as_dict

DOES_NOT_HOLD = 1

commands = typer.Typer()


@commands.command()
def verify(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder or URI.")],
    load: Annotated[
        str,
        option(
            "--load",
            "steady|auto|burst",
            "auto is quicker: it uses sustained load only where the run did.",
        ),
    ] = "steady",
    workers: Annotated[int | None, option("--workers", "N", "By default one per GPU.")] = None,
    address: Annotated[
        str | None, option("--address", "HOST:PORT|auto", "A running Ray cluster.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check and time a run's winners again. Exits with 1 if one is wrong, or loses."""
    found = api.verify(run, load, workers, address)
    if as_json:
        print(json.dumps(verification_as_dict(found)))
    else:
        for each in found:
            print_verification(make_console(), each)
    if any(each.faults for each in found):
        raise typer.Exit(DOES_NOT_HOLD)
