"""Finds rocblas-bench and hipblaslt-bench commands in a script or a log. Nothing is executed."""

import re
import shlex
from collections.abc import Iterable, Iterator

from sweep.readers.bench_options import Call, LeftOut, read_call
from sweep.workload.workload import Workload

_PROGRAM = re.compile(r"(rocblas|hipblaslt)-bench[\"']?(?=\s+-)")
_COMMAND = re.compile(r"^[^#\n]*(rocblas|hipblaslt)-bench[\"']?\s+[-\\]", re.M)
_SIZES = re.compile(r"(?=.*\s(?:-m|--sizem)\s)(?=.*\s(?:-k|--sizek)\s)")
_COMMENT = re.compile(r"(?:^|\s)#")
_END_OF_COMMAND = re.compile(r"\s#|[|;&<)]|\d?>")
_LOGGERS_FIRST_OPTIONS = ("--api_method", "-f")


def mentions_bench_command(text: str) -> bool:
    return "-bench" in text and bool(_COMMAND.search(text))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines with their numbers, joined where a backslash continues them."""
    first = 0
    parts: list[str] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not parts:
            first = number
        if line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            parts.append(line.rstrip()[:-1])
        else:
            yield first, " ".join([*parts, line]) if parts else line
            parts = []
    if parts:
        yield first, " ".join(parts)


def _read_command(library: str, arguments: str, place: str) -> Call | LeftOut:
    if "$" in arguments or "`" in arguments:
        return LeftOut(
            "it uses shell variables, and inputs are never executed; write the values out"
        )
    try:
        words = shlex.split(arguments) if re.search("[\"']", arguments) else arguments.split()
    except ValueError:
        return LeftOut("it has an unclosed quote; close it")
    return read_call(library, words, place)


def _is_cut_off(line: str, others: Iterable[str]) -> bool:
    """Whether a file's unfinished last line stops short of the options that a logger prints."""
    options = re.findall(r"\s(-[-a-zA-Z]\w*|-$)", line)
    if not options or options[0] not in _LOGGERS_FIRST_OPTIONS or _COMMENT.search(line):
        return False
    *whole, last = options
    for other in others:
        longer = re.findall(r"\s(-[-a-zA-Z]\w*)", other)
        if (
            len(longer) > len(options)
            and longer[: len(whole)] == whole
            and "--ldc" in longer[len(whole) :]
        ):
            return bool(longer[len(whole)].startswith(last))
    return False


def _read_line(line: str, place: str) -> list[Call | LeftOut]:
    found: list[Call | LeftOut] = []
    for program in _PROGRAM.finditer(line):
        # In a log, text such as "step #3" may come first. Only a shell comment hides a command.
        if line.lstrip().startswith("#") or (found and _COMMENT.search(line, 0, program.start())):
            break
        arguments = _END_OF_COMMAND.split(line[program.end() :], maxsplit=1)[0]
        found.append(_read_command(program[1], arguments, place))
    if not found and not line.lstrip().startswith("#") and _SIZES.match(line):
        return [LeftOut("it has GEMM sizes but names neither rocblas-bench nor hipblaslt-bench")]
    return found


def read_bench_commands(text: str, file: str, workload: Workload) -> None:
    # A log repeats a few lines very often, so each is read once and then counted.
    first_seen: dict[str, int] = {}
    repeats: dict[str, int] = {}
    for number, line in _logical_lines(text):
        if "-m " in line or "-bench" in line or "--sizem" in line:
            first_seen.setdefault(line, number)
            repeats[line] = repeats.get(line, 0) + 1
    unfinished_line = text.count("\n") + 1  # exists only if the file lacks its last line end
    for line, number in first_seen.items():
        place = f"{file}:{number}"
        if number == unfinished_line and _is_cut_off(line, first_seen):
            workload.skipped.add(place, "the file ends in the middle of this command")
            continue
        for found in _read_line(line, place):
            if isinstance(found, LeftOut):
                workload.skipped.add(place, found.reason, repeats[line])
                continue
            workload.add(found.problem, found.timing, calls=repeats[line], listed=repeats[line])
            for note in found.notes:
                workload.notes.add(place, note, repeats[line])
