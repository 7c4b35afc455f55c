"""This module reads the bench commands in a script or a log.

Repeats count as calls, and lines that were cut off are left out.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.workload import Entry, Workload
from sweep.readers.native import MOST_PROBLEMS
from sweep.readers.rocm.bench_calls import BenchCall, LeftOut
from sweep.readers.rocm.bench_options import is_option, read_call
from sweep.readers.rocm.shell import Command, find_commands, plain_lines

# A logger prints these late in its line, on every line of a function or on none.
_LATE_OPTIONS = {"--ldc", "--batch_count", "--compute_type", "--activation_type"}
_ENDS_TOO_SOON = LeftOut(
    "the file ends in the middle of this command; if it is whole, end the line"
)
# With fewer calls, and none of them logged, a bad line is a typo that its author will want to fix.
_CALLS_OF_A_LOG = 20
_MOST_REASONS_NAMED = 20


class _Logged(NamedTuple):
    """A _Logged records the options in a library's complete log lines for one function."""

    late: set[str]
    orders: dict[tuple[str, ...], int]  # each sequence of options, and how many lines have it


def mentions_bench_command(text: str) -> bool:
    return "-bench" in text and any(
        command.library for _, command in find_commands(plain_lines([text]))
    )


def mentions_bench_sizes(text: str) -> bool:
    """Says whether some line has a GEMM's options, whatever its program."""
    return any(find_commands(plain_lines([text])))


def read_bench_commands(lines: Iterable[str], file: str, workload: Workload) -> list[Entry]:
    """Adds the commands to the workload, and returns an entry for each distinct one."""
    first_line, repeats = _tally(lines, file)
    logged = _logged_lines(repeats)
    errors: list[tuple[InputError, int]] = []
    entries: list[Entry] = []
    for command, count in repeats.items():
        place = f"{file}:{first_line[command]}"
        try:
            found = _cut_off(command, count, logged) or _read_command(command, place)
        except InputError as error:
            if not (logged and command.ends_file and _looks_logged(command.arguments.split())):
                errors.append((error, count))
                continue
            found = _ENDS_TOO_SOON
        if isinstance(found, LeftOut):
            workload.skipped.add(place, found.reason, count)
            continue
        found.add_to(workload, place, calls=count, listed=count)
        entries.append(Entry(found.problem, found.timing, count, from_rocblas=found.from_rocblas))
    calls = sum(entry.calls for entry in entries)
    if errors and not (calls >= _CALLS_OF_A_LOG or (calls and logged)):
        raise errors[0][0]
    _skip_unreadable(errors, workload)
    return entries


def _skip_unreadable(errors: Iterable[tuple[InputError, int]], workload: Workload) -> None:
    """Skips unreadable lines. Each fails in its own way, so only the first reasons are named."""
    named: set[str] = set()
    for error, count in errors:
        if len(named) < _MOST_REASONS_NAMED:
            named.add(error.message)
        reason = error.message if error.message in named else "more lines that cannot be read"
        workload.skipped.add(error.place, reason, count)


def _tally(lines: Iterable[str], file: str) -> tuple[dict[Command, int], dict[Command, int]]:
    """Returns the first line number of each command, and how often it occurs."""
    tallies: dict[Command, list[int]] = {}
    for number, command in find_commands(lines):
        if tally := tallies.get(command):
            tally[1] += 1
        elif len(tallies) < MOST_PROBLEMS:
            tallies[command] = [number, 1]
        else:
            raise InputError(
                f"{file}:{number}",
                f"there are over {MOST_PROBLEMS:,} different commands; split the file",
            )
    first_line = {command: number for command, (number, _) in tallies.items()}
    return first_line, {command: count for command, (_, count) in tallies.items()}


def _looks_logged(words: list[str]) -> bool:
    """Says whether the command begins as a library's logger begins it."""
    return "--api_method".startswith(words[0]) or words[0] == "-f"


def _option_order(words: list[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word[0] == "-" and word[-1].isalpha())


def _logged_lines(repeats: Mapping[Command, int]) -> dict[tuple[str, ...], _Logged]:
    """Groups the complete logged commands by their first two words, such as `-f gemm_ex`."""
    logged: dict[tuple[str, ...], _Logged] = defaultdict(lambda: _Logged(set(), defaultdict(int)))
    for command, count in repeats.items():
        words = command.arguments.split()
        if (
            not command.ends_file
            and "--alpha" in words
            and "--ldc" in words
            and _looks_logged(words)
        ):
            lines = logged[words[0], words[1]]
            lines.late.update(_LATE_OPTIONS.intersection(words))
            lines.orders[_option_order(words)] += count
    return logged


def _cut_off(
    command: Command, count: int, logged: Mapping[tuple[str, ...], _Logged]
) -> LeftOut | None:
    """Returns why the command is left out if it lost its end, and otherwise None.

    A short command is valid, so only the complete lines around it show that it was cut.
    """
    words = command.arguments.split()
    whole = logged.get(tuple(words[:2]))
    missing = whole.late.difference(words) if whole else set()
    # The cut may also fall within those two words, and turn gemm_ex into gemm.
    if command.ends_file and (missing or (logged and len(words) <= 2)):
        return _ENDS_TOO_SOON
    if command.library == "hipblaslt":
        missing &= {"--compute_type"}
    elif whole and missing:
        # rocBLAS's lines look like typed ones, but those seldom keep the logger's exact order.
        order = _option_order(words)
        longer = (
            lines
            for each, lines in whole.orders.items()
            if each != order and each[: len(order)] == order
        )
        if sum(longer) <= count:
            return None
    if not missing:
        return None
    return LeftOut(f"this logged command breaks off; if it is whole, add {max(missing)}")


def _read_command(command: Command, place: str) -> BenchCall | LeftOut:
    library, arguments = command.library, command.arguments
    if not library:
        return LeftOut("it has a GEMM's options, but no bench program's name before them")
    if "$" in arguments or "`" in arguments:
        return LeftOut(
            "it uses shell variables, and inputs are never executed; write the values out"
        )
    if command.option_below and is_option(library, command.option_below):
        raise InputError(
            place,
            f"the line below this command begins with {command.option_below}; "
            "join the two, or end each line but the last with a backslash",
        )
    try:
        words = shlex.split(arguments) if re.search("[\"']", arguments) else arguments.split()
    except ValueError:
        return LeftOut("it has an unclosed quote; close it")
    return read_call(library, words, place)
