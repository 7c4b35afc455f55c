"""This module finds the bench programs' commands in a script or a log. Nothing is executed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from sweep.readers.rocm.wrapping import seems_wrapped

_NAME = r"(rocblas|hipblaslt|hipsparselt)-bench(?:\.exe)?"
_SHORTEST_LIBRARY, _LONGEST_LIBRARY = len("rocblas"), len("hipsparselt")
_MOST_REMEMBERED = 2**16
# A typographic dash counts too, so that the command is refused rather than overlooked.
_PROGRAM = re.compile(_NAME + r"[\"']?(?=\s+(?:[-\u2010-\u2015]+[a-zA-Z]|\"?\$))")
_ASSIGNMENT = re.compile(rf"[ \t]*(?:export +)?(\w+)=\S*{_NAME}[\"'}}]*[ \t]*(?:#.*)?$")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
# Such text before a program's name keeps it from running. A log's "step #3: " does not.
_COMMENT = re.compile(r"^\s*#|\s#(?:\s|[\w./]*$)")
_PRINTS_OR_BUILDS = re.compile(r"\s*(?:echo|printf|c?make|ninja)\s")
# A backtick that ends a word closes Markdown's code, and one that begins a word substitutes.
_END_OF_COMMAND = re.compile(r"""\s#|\s\d>|[|;&<>)]|(?<=[^\s="'])`""")
_MAY_END_COMMAND = re.compile(r"[#|;&<>)`]")  # several times quicker to search for
_COLOUR = re.compile(r"\x1b\[[0-9;]*[a-zA-Z]")
_M, _K = (re.compile(rf"-(?:(?<=\s-){size}|-size{size})\s+[\d$]") for size in "mk")
_TRANSPOSE = re.compile(r"--trans(?:pose)?[AB]\s+[NTC]\b")
# The rest of a command has at most part of an option, and its value, before its next option.
_MAY_CONTINUE = re.compile(r"\s*+(?:[\w.+-]++\s*+){0,2}?(?:--?[a-zA-Z]|-*$|[|;&<>)`#\\])")
# A solver passes its vector functions a new alpha on every call, so these are kept by name alone.
_OTHER_FUNCTION = re.compile(r" -f (?!\w*(?:gemm|spmm|matmul))\w+(?= )")


class Command(NamedTuple):
    """A Command is one call of a bench program, as it was written."""

    library: str | None  # None for a line with a GEMM's options whose program is not known
    arguments: str
    ends_line: bool
    ends_file: bool = False  # nothing follows it, not even a line end
    is_wrapped: bool = False  # the next line seems to hold the rest of it


@dataclass(slots=True)
class Tally:
    """A Tally says where a command first occurs, and how often it does."""

    first_line: int
    count: int = 0


def find_commands(lines: Iterable[str]) -> Iterator[tuple[Command, Tally]]:
    """Yields each distinct command as it is first met. Its tally goes on counting after that."""
    tallies: dict[Command, Tally] = {}
    # A log repeats its commands very often, but not what stands before them, such as a time.
    by_text: dict[str, Tally] = {}
    parts: list[str] = []
    next_name = None  # where "-bench" is in the line below, which saves a search
    for number, (line, below) in enumerate(pairwise(chain(lines, [None])), start=1):
        name, next_name = next_name, below.find("-bench") if below else -1
        if not (line or parts):
            continue
        assert line is not None
        if parts or "\\" in line:
            comment = line.lstrip().startswith("#")
            if parts and comment:
                line = ""  # as in a shell, the comment ends the command
            continues = line.rstrip().endswith("\\") and not comment
            parts.append(line.rstrip()[:-1] if continues else line)
            if continues and below is not None:
                continue
            number, line, parts, name = number - len(parts) + 1, " ".join(parts), [], None
        start, text = (line.find("-bench") if name is None else name) - _SHORTEST_LIBRARY, ""
        may_go_on = below is None or (next_name < 0 and _MAY_CONTINUE.match(below))
        if start < 0:
            commands = _nameless(line)
        elif start and _may_not_run(before := line[:start]) and not _last_runs(before):
            commands = _split_commands(line)
        elif (tally := by_text.get(text := line[start:])) and not may_go_on:
            tally.count += 1
            continue
        else:
            commands = _commands_from(line, start)
        for command in commands:
            if may_go_on and command.ends_line:
                command = _above(command, below)
            tally = tallies.setdefault(command, Tally(number))
            tally.count += 1
            is_plain = text and command.ends_line and len(commands) == 1 and not may_go_on
            if is_plain and len(by_text) < _MOST_REMEMBERED:
                by_text[text] = tally
            if tally.count == 1:
                yield command, tally


def _above(command: Command, below: str | None) -> Command:
    """Returns a command that ends its line, marked with what the line below says about it."""
    if below is None:
        return command._replace(ends_file=True)
    assert command.library
    rest = _END_OF_COMMAND.split(f" {below}", maxsplit=1)[0][1:].removesuffix("\\")
    return command._replace(is_wrapped=seems_wrapped(command.library, command.arguments, rest))


def plain_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Yields the lines without colour codes, and expands variables that name a bench program."""
    programs: dict[str, str] = {}
    is_ended = False
    for block in blocks:
        lines = (_COLOUR.sub("", block) if "\x1b" in block else block).split("\n")
        if is_ended := not lines[-1]:
            lines.pop()
        if "$" in block:
            matches = (_ASSIGNMENT.match(line) for line in lines if "=" in line)
            programs.update({match[1]: f"{match[2]}-bench" for match in matches if match})
            if programs:
                lines = [
                    _VARIABLE.sub(lambda at: programs.get(at[1], at[0]), each) for each in lines
                ]
        yield from lines
    if is_ended:
        yield ""


def _nameless(line: str) -> tuple[Command, ...]:
    """Returns a command without a library if the line has a GEMM's options."""
    is_like_one = "-" in line and (_TRANSPOSE.search(line) or (_M.search(line) and _K.search(line)))
    return (Command(None, "", ends_line=False),) if is_like_one and line.lstrip()[0] != "#" else ()


def _commands_from(line: str, start: int) -> tuple[Command, ...]:
    """Returns the line's commands, given that no library's name begins much before `start`."""
    program = _PROGRAM.search(line, max(start + _SHORTEST_LIBRARY - _LONGEST_LIBRARY, 0))
    if not program:
        return _nameless(line)
    if program.start() > start:
        return _split_commands(line)
    if (other := _OTHER_FUNCTION.match(line, program.end())) and _is_alone(line, other.end()):
        return (Command(program[1], other[0], ends_line=False),)
    arguments = line[program.end() :]
    if "-bench" in arguments or _MAY_END_COMMAND.search(arguments):
        return _split_commands(line[program.start() :])
    return (Command(program[1], arguments.removesuffix("./"), ends_line=True),)


def _may_not_run(text: str) -> bool:
    """Says whether the text may keep a program after it from running.

    This is asked of every line of a log, and is several times quicker than a pattern.
    """
    return "#" in text or "echo" in text or "printf" in text or "make" in text or "ninja" in text


def _last_runs(before: str) -> bool:
    """Says whether a program that follows this text is run."""
    statement = re.split("[;&]", before)[-1]
    return not _COMMENT.search(before) and (
        "|" in statement or not _PRINTS_OR_BUILDS.match(statement)
    )


def _is_alone(line: str, position: int) -> bool:
    return line.find("-bench", position) < 0 and line.find(" -f ", position) < 0


def _split_commands(line: str) -> tuple[Command, ...]:
    before, *pieces = _PROGRAM.split(line)
    found, is_run = [], True
    for position in range(0, len(pieces), 2):
        if _COMMENT.search(before):
            break
        if is_run or re.search("[;&|]", before):
            is_run = _last_runs(before)
        library, before = pieces[position : position + 2]
        arguments, *after = _END_OF_COMMAND.split(before, maxsplit=1)
        if is_run:
            is_last = position + 2 == len(pieces)
            found.append(Command(library, arguments.removesuffix("./"), is_last and not after))
    return tuple(found)
