"""This module holds what the commands share: exit statuses, and flags made from `RunOptions`."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from sweep.core.options import OPTIONS, PANELS, READS, RunOptions

INCOMPLETE, BAD_INPUT, INTERRUPTED = 1, 2, 130
READING_OPTIONS = tuple(name for name, each in OPTIONS.items() if each.panel == READS)

Command = Callable[..., None]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT",
        help="A model's folder or config.json, bench scripts, library logs, TunableOp, aiter, vLLM "
        "or SGLang files, tables of M, N and K, and Tensile, GEKO, library logic, gtest, sequence "
        "or gemm-sweep YAML, or an earlier run. - is standard input.",
    ),
]
RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder or URI.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def option(flags: str, metavar: str, text: str) -> Any:
    """Declares an option that only one command has."""
    return typer.Option(*flags.split(), metavar=metavar, help=text)


def _parameter(name: str) -> Parameter:
    described, default = OPTIONS[name], getattr(RunOptions, name)
    is_switch = isinstance(default, bool)
    shown_default = False if default in (None, (), "") or is_switch else str(default)
    declared = typer.Option(
        *described.flags,
        metavar=None if is_switch else described.usage.split()[-1],
        help=described.help,
        rich_help_panel=described.panel,
        show_default=f"{default:g}s" if isinstance(default, float) else shown_default,
    )
    kind = bool if is_switch else list[str] if default == () else str
    annotation = Annotated[kind | None, declared]  # type: ignore[valid-type]
    return Parameter(described.keyword, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_run_options(*names: str) -> Callable[[Command], Command]:
    """Gives a command these fields of `RunOptions` as flags. It receives them as `options`."""
    in_panels = sorted(names, key=lambda name: [None, *PANELS].index(OPTIONS[name].panel))
    added = list(map(_parameter, in_panels))

    def decorate(command: Command) -> Command:
        @wraps(command)
        def parse_and_call(**arguments: Any) -> None:
            given = {each.name: arguments.pop(each.name) for each in added}
            command(options=RunOptions.parse(given), **arguments)

        own = [each for each in signature(command).parameters.values() if each.name != "options"]
        # Typer reads the flags from these two.
        parse_and_call.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
        parse_and_call.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return parse_and_call

    return decorate
