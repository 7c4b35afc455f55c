"""This module reads the bench commands in a script or a log.

Repeats count as calls, and lines that were cut off are left out.
"""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.workload import Entry, Workload
from sweep.readers.expansion import MOST_PROBLEMS
from sweep.readers.rocm.bench_calls import BenchCall, LeftOut
from sweep.readers.rocm.bench_options import CallReader, UnknownOption, read_call
from sweep.readers.rocm.shell import Command, Tally, find_commands, plain_lines
from sweep.readers.unreadable import skip_unreadable

# A logger prints these late in its line, on every line of a function or on none.
_LATE_OPTIONS = {"--ldc", "--batch_count", "--compute_type", "--activation_type"}
_ENDS_TOO_SOON = LeftOut(
    "the file ends in the middle of this command; if it is whole, end the line"
)
# With fewer calls, and none of them logged, a bad line is a typo that its author will want to fix.
_CALLS_OF_A_LOG = 20
_SEEMS_WRAPPED = (
    "this command seems wrapped onto the line below; "
    "join the two, or end each line but the last with a backslash"
)


class _Logged(NamedTuple):
    """A _Logged records the options in a library's complete log lines for one function."""

    late: set[str]
    orders: dict[tuple[str, ...], int]  # each sequence of options, and how many lines have it


def mentions_bench_command(text: str) -> bool:
    return "-bench" in text and any(
        command.library for command, _ in find_commands(plain_lines([text]))
    )


def mentions_bench_sizes(text: str) -> bool:
    """Says whether some line has a GEMM's options, whatever its program."""
    return any(find_commands(plain_lines([text])))


def read_bench_commands(lines: Iterable[str], file: str, workload: Workload) -> list[Entry]:
    """Adds the commands to the workload, and returns an entry for each distinct one."""
    tallies = _tally(lines, file)
    logged = _logged_lines(tallies)
    errors: list[tuple[InputError, int]] = []
    entries: list[Entry] = []
    reader = CallReader()
    for command, tally in tallies.items():
        place, count = f"{file}:{tally.first_line}", tally.count
        try:
            if command.is_wrapped and not _is_logged_whole(command, tallies):
                raise InputError(place, _SEEMS_WRAPPED)
            found = _cut_off(command, count, logged) or _read_command(command, place, reader)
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
    typos = [error for error, _ in errors if not isinstance(error, UnknownOption)]
    if typos and not (calls >= _CALLS_OF_A_LOG or (calls and logged)):
        raise typos[0]
    skip_unreadable(errors, workload)
    return entries


def _is_logged_whole(command: Command, tallies: Mapping[Command, Tally]) -> bool:
    """Says whether a log has the command elsewhere, so that the line below is other output."""
    return "--ldc" in command.arguments and command._replace(is_wrapped=False) in tallies


def _tally(lines: Iterable[str], file: str) -> dict[Command, Tally]:
    tallies = dict(islice(find_commands(lines), MOST_PROBLEMS + 1))
    if len(tallies) > MOST_PROBLEMS:
        raise InputError(
            f"{file}:{tallies.popitem()[1].first_line}",
            f"there are over {MOST_PROBLEMS:,} different commands; split the file",
        )
    return tallies


def _looks_logged(words: Sequence[str]) -> bool:
    """Says whether the command begins as a library's logger begins it."""
    return "--api_method".startswith(words[0]) or words[0] == "-f"


def _option_order(arguments: str) -> tuple[str, ...]:
    # Without their digits, a log's commands are few, and each is split only once.
    return _options_in(arguments.encode().translate(None, b"0123456789"))


@lru_cache(1024)
def _options_in(arguments: bytes) -> tuple[str, ...]:
    words = arguments.decode().split()
    return tuple(word for word in words if word[0] == "-" and word[-1].isalpha())


def _logged_lines(tallies: Mapping[Command, Tally]) -> dict[tuple[str, ...], _Logged]:
    """Groups the complete logged commands by their first two words, such as `-f gemm_ex`."""
    counts: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
    for command, tally in tallies.items():
        if not command.ends_file:
            beginning = tuple(command.arguments.split(maxsplit=2)[:2])
            counts[beginning, _option_order(command.arguments)] += tally.count
    logged: dict[tuple[str, ...], _Logged] = {}
    for (beginning, order), count in counts.items():
        if "--alpha" in order and "--ldc" in order and _looks_logged(beginning):
            lines = logged.setdefault(beginning, _Logged(set(), {}))
            lines.late.update(_LATE_OPTIONS.intersection(order))
            lines.orders[order] = count
    return logged


def _cut_off(
    command: Command, count: int, logged: Mapping[tuple[str, ...], _Logged]
) -> LeftOut | None:
    """Returns why the command is left out if it lost its end, and otherwise None.

    A short command is valid, so only the complete lines around it show that it was cut.
    """
    words, order = command.arguments.split(maxsplit=2), _option_order(command.arguments)
    whole = logged.get(tuple(words[:2]))
    missing = whole.late.difference(order) if whole else set()
    # The cut may also fall within those two words, and turn gemm_ex into gemm.
    if command.ends_file and (missing or (logged and len(words) <= 2)):
        return _ENDS_TOO_SOON
    if command.library == "hipblaslt":
        missing &= {"--compute_type"}
    elif whole and missing:
        # rocBLAS's lines look like typed ones, but those seldom keep the logger's exact order.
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


def _read_command(command: Command, place: str, reader: CallReader) -> BenchCall | LeftOut:
    library, arguments = command.library, command.arguments
    if not library:
        return LeftOut("it has a GEMM's options, but no bench program's name before them")
    if "$" in arguments or "`" in arguments:
        return LeftOut(
            "it uses shell variables, and inputs are never executed; write the values out"
        )
    if '"' not in arguments and "'" not in arguments:
        return reader.read(library, arguments, place)
    try:
        words = shlex.split(arguments)
    except ValueError:
        return LeftOut("it has an unclosed quote; close it")
    return read_call(library, words, place)
