"""This module prints to the terminal without interpreting markup or control characters.

Much of what is printed comes from users' files and from libraries.
"""

import os
import re
import sys
from typing import TextIO, cast

from rich.console import Console
from rich.text import Text

from sweep.report.streams import LogStream

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WIDTH_OF_A_PIPE = 10_000


def make_console(stderr: bool = False, quiet: bool = False) -> Console:
    file = cast(TextIO, LogStream(sys.stderr)) if stderr else None
    console = Console(file=file, quiet=quiet, markup=False, highlight=False, emoji=False)
    if not (console.is_terminal or os.environ.get("COLUMNS", "").isdigit()):
        console.width = _WIDTH_OF_A_PIPE
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(" ", text), style)


def say(console: Console, text: str, style: str = "") -> None:
    console.print(plain(text, style), soft_wrap=True)


def say_wrapped(console: Console, text: str, style: str = "") -> None:
    """Prints prose, broken between words to fit. A path or a command goes through `say`."""
    console.print(plain(text, style))
