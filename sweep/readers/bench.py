"""Bench scripts and logs: repeats count as calls, and lines that are not whole are left out."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable

from sweep.errors import InputError
from sweep.readers.bench_options import Call, LeftOut, is_option, read_call
from sweep.readers.shell import Command, find_commands
from sweep.workload.workload import Workload

# A logger prints these late in its line, on every line of a function or on none.
_LATE_OPTIONS = {"--ldc", "--batch_count", "--compute_type", "--activation_type"}
_ENDS_TOO_SOON = LeftOut(
    "the file ends in the middle of this command; if it is whole, end the line"
)
_BROKEN_OFF = LeftOut("this logged command breaks off; if it is whole, add --compute_type")

LateOptions = dict[tuple[str, ...], set[str]]


def mentions_bench_command(text: str) -> bool:
    return any(command.library for _, command in find_commands(text))


def mentions_bench_sizes(text: str) -> bool:
    """Whether some line has -m and -k, whatever its program."""
    return any(find_commands(text))


def read_bench_commands(text: str, file: str, workload: Workload) -> None:
    first_line: dict[Command, int] = {}
    repeats: Counter[Command] = Counter()
    for number, command in find_commands(text):
        first_line.setdefault(command, number)
        repeats[command] += 1
    logged = _logged_late_options(repeats)
    for command, count in repeats.items():
        place = f"{file}:{first_line[command]}"
        try:
            found = _cut_off(command, logged) or _read_command(command, place)
        except InputError:
            if not (logged and command.ends_file and _is_loggers(command.arguments.split())):
                raise
            # A cut spoils only the last option, so a fault before that is still an error.
            if before := command.arguments.rpartition(" -")[0].strip():
                _read_command(command._replace(arguments=before), place)
            found = _ENDS_TOO_SOON
        if isinstance(found, LeftOut):
            workload.skipped.add(place, found.reason, count)
            continue
        workload.add(found.problem, found.timing, calls=count, listed=count)
        for note in found.notes:
            workload.notes.add(place, note, count)


def _is_loggers(words: list[str]) -> bool:
    return "--api_method".startswith(words[0]) or words[0] == "-f"


def _logged_late_options(commands: Iterable[Command]) -> LateOptions:
    """What the file's logged lines hold, by their first two words, such as `-f gemm_ex`."""
    late: LateOptions = defaultdict(set)
    for command in commands:
        words = command.arguments.split()
        if not command.ends_file and "--alpha" in words and "--ldc" in words and _is_loggers(words):
            late[words[0], words[1]] |= _LATE_OPTIONS.intersection(words)
    return late


def _cut_off(command: Command, logged: LateOptions) -> LeftOut | None:
    """A short command is valid, so only the whole lines beside it show that it lost its end."""
    words = command.arguments.split()
    missing = logged.get(tuple(words[:2]), set()).difference(words)
    # The cut may also fall within those two words, and turn gemm_ex into gemm.
    if command.ends_file and (missing or (logged and len(words) <= 2)):
        return _ENDS_TOO_SOON
    # Within a file only hipBLASLt's lines can be judged: rocBLAS's look like hand-written ones.
    return _BROKEN_OFF if "--compute_type" in missing and command.library == "hipblaslt" else None


def _read_command(command: Command, place: str) -> Call | LeftOut:
    library, arguments = command.library, command.arguments
    if not library:
        return LeftOut("it has GEMM sizes but names neither rocblas-bench nor hipblaslt-bench")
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
