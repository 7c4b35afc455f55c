"""Finds rocblas-bench and hipblaslt-bench commands in a script or a log. Nothing is executed."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_NAME = r"(rocblas|hipblaslt)-bench(?:\.exe)?"
# A typographic dash counts too, so that the command is refused rather than overlooked.
_PROGRAM = re.compile(_NAME + r"[\"']?(?=\s+(?:[-\u2010-\u2015]+[a-zA-Z]|\"?\$))")
_ASSIGNMENT = re.compile(rf"^[ \t]*(?:export +)?(\w+)=\S*{_NAME}[\"'}}]*[ \t]*(?:#.*)?$", re.M)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
# Text before a program's name that keeps it from running. A log's "step #3: " does not.
_NOT_RUN = re.compile(
    r"^\s*#|\s#(?:\s|[\w./]*$)"
    r"|(?:^|[;&])\s*(?:echo|printf|c?make|ninja)\s[^;&|]*$"
)
_END_OF_COMMAND = re.compile(r"\s#|\s\d>|[|;&<>)]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[a-zA-Z]")
_SIZES = re.compile(r"(?!\s*#)(?=.*\s(?:-m|--sizem)\s+[\d$])(?=.*\s(?:-k|--sizek)\s+[\d$])")
_OPTION = re.compile(r"\s*(--?[a-zA-Z]\w*)(?:\s|$)")


class Command(NamedTuple):
    library: str | None  # None for a line with GEMM sizes whose program is not known
    arguments: str
    ends_file: bool  # nothing follows it, not even a line end
    option_below: str | None  # the option that the next line begins with


def find_commands(text: str) -> Iterator[tuple[int, Command]]:
    """Each command with the number of its first line."""
    text = _COLOUR.sub("", text)
    if programs := {name: f"{library}-bench" for name, library in _ASSIGNMENT.findall(text)}:
        text = _VARIABLE.sub(lambda variable: programs.get(variable[1], variable[0]), text)
    for number, line, below in _logical_lines(text):
        if "-bench" in line or "-m" in line or "--sizem" in line:
            option = _OPTION.match(below or "")
            for library, arguments, ends_line in _commands_in(line):
                option_below = option[1] if option and ends_line else None
                yield number, Command(library, arguments, ends_line and below is None, option_below)


def _logical_lines(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Lines joined where a backslash continues them, with their number and the line below."""
    lines = text.split("\n")
    parts: list[str] = []
    for number, line in enumerate(lines, start=1):
        below = lines[number] if number < len(lines) else None
        if parts and line.lstrip().startswith("#"):
            line = ""  # as in a shell, the comment ends the command
        continues = line.rstrip().endswith("\\") and not line.lstrip().startswith("#")
        parts.append(line.rstrip()[:-1] if continues else line)
        if not continues or below is None:
            yield number - len(parts) + 1, " ".join(parts), below
            parts = []


@lru_cache(maxsize=4096)  # a log repeats a few lines very often
def _commands_in(line: str) -> tuple[tuple[str | None, str, bool], ...]:
    """Each command's library and arguments, and whether it runs to the line's end."""
    programs = list(_PROGRAM.finditer(line))
    if not programs:
        return ((None, "", False),) if _SIZES.match(line) else ()
    found = []
    for program, following in zip(programs, [*programs[1:], None], strict=True):
        if not _NOT_RUN.search(line[: program.start()]):
            rest = line[program.end() : following.start() if following else None]
            arguments, *after = _END_OF_COMMAND.split(rest, maxsplit=1)
            found.append((program[1], arguments.removesuffix("./"), not (after or following)))
    return tuple(found)
