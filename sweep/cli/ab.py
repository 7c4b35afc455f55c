"""This module defines the command that runs a user's benchmark with and without a deployed file."""

import json
from statistics import geometric_mean
from typing import Annotated

import typer

from sweep.app.ab import Metric, compare_with_file
from sweep.cli.options import AsJson, option
from sweep.core.values import Value
from sweep.report.console import make_console, say

LOSES = 1
_VERDICTS = {
    "gain": "The file is a gain",
    "loss": "The file is a loss",
    "none": "No change is shown beyond noise",
}

commands = typer.Typer()


@commands.command()
def ab(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file that `sweep export` wrote.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Your benchmark.")],
    metric: Annotated[
        str | None,
        option("--metric", "REGEX", "Finds the figure in its output. By default it is wall time."),
    ] = None,
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="The metric is a rate, and not a time.")
    ] = False,
    pairs: Annotated[str, option("--pairs", "N", "How often to run each way.")] = "8",
    as_json: AsJson = False,
) -> None:
    """Run your benchmark with and without a deployed file. Exits with 1 if the file loses."""
    judged, errors = Metric.parse(metric, higher_is_better), make_console(stderr=True)
    count = Value(pairs, "the value", "--pairs").integer(least=2)
    found = compare_with_file(file, command, judged, count, lambda line: say(errors, line))
    if as_json:
        print(json.dumps(found.as_dict(), indent=1))
    else:
        what = f"The metric ({'higher' if higher_is_better else 'lower'} is better)"
        before, after = map(geometric_mean, (found.without_file, found.with_file))
        lines = [
            *found.checked.lines(),
            f"{what if metric else 'Seconds'}: {before:.6g} without the file, {after:.6g} with it",
            f"{_VERDICTS[found.verdict]}: {found.speedup:.3f}x (99% interval "
            f"{found.speedup_low:.3f}-{found.speedup_high:.3f}, from {count} pairs of runs)",
        ]
        say(make_console(), "\n".join(lines))
    if found.verdict == "loss":
        raise typer.Exit(LOSES)
