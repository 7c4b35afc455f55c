"""This module prints to the terminal without interpreting markup or control characters.

Much of what is printed comes from users' files and from libraries.
"""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WIDTH_OF_A_PIPE = 10_000


def make_console(stderr: bool = False, quiet: bool = False) -> Console:
    console = Console(stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_PIPE
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(" ", text), style)


def say(console: Console, text: str, style: str = "") -> None:
    console.print(plain(text, style), soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Returns a table. A header that begins with `>` is aligned right, and other columns wrap."""
    result = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        numeric = header.startswith(">")
        result.add_column(
            header.lstrip(">"),
            justify="right" if numeric else "left",
            no_wrap=numeric,
            overflow="fold",
        )
    for row in rows:
        result.add_row(*map(plain, row))
    return result
