"""This package defines the `sweep` command."""

import atexit
import io
import signal
import sys
from contextlib import redirect_stdout
from typing import Annotated, TextIO, cast

import typer
from typer.core import TyperArgument, TyperOption

from sweep.cli import ab, compare, export, report, tuning, verify
from sweep.cli.options import BAD_INPUT, INTERRUPTED
from sweep.core.errors import SweepError
from sweep.core.version import VERSION
from sweep.report.console import make_console, say
from sweep.report.streams import ResultStream, discard_unwritten

# Typer has no setting against showing Python's types, such as <bool>, in the help.
TyperArgument.display_type = TyperOption.display_type = lambda *_, **__: ""  # type: ignore[method-assign]

app = typer.Typer(
    help="Find the fastest correct GEMM solution for every problem in a workload.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(tuning.commands)
app.add_typer(verify.commands)
app.add_typer(export.commands)
app.add_typer(ab.commands)
app.add_typer(compare.commands)
app.add_typer(report.commands)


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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be any bytes
    try:
        with redirect_stdout(cast(TextIO, ResultStream(sys.stdout))):
            app(prog_name="sweep")
    except SweepError as error:
        say(make_console(stderr=True), f"error: {error}", "red")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        # This runs before other exit handlers, where a late Ctrl-C would print a traceback.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
        discard_unwritten(sys.stdout)
        discard_unwritten(sys.stderr)
