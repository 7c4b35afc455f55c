"""This module reads the profile logs of hipBLASLt and rocBLAS.

They have a row of YAML for each distinct call, with its count. A log is seldom valid YAML as a
whole, and may be very long, so rows are split here by hand.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.fields import LARGEST_STRIDE
from sweep.core.problem import Problem
from sweep.core.workload import Entry, Workload
from sweep.readers.defaults import NO_DEFAULTS, InputDefaults
from sweep.readers.expansion import MOST_PROBLEMS, Expansions
from sweep.readers.rocm.bench_calls import BenchCall, CallKind, LeftOut
from sweep.readers.rocm.gtest import is_gtest
from sweep.readers.rocm.gtest_cases import Case, Expander
from sweep.readers.rocm.gtest_yaml import YamlMapping, load, scalar
from sweep.readers.rocm.includes import Spliced
from sweep.readers.rocm.yaml_calls import (
    KNOWN_KEYS,
    read_case_kind,
    read_numbers,
    single,
    with_default_batch,
)

_NAMED = r"""["']? *:\s*["']?(?:rocblas_|hipblaslt_|matmul|gemm|spmm)"""
# Two patterns that begin with a literal search many times faster than one that ignores case.
_FUNCTIONS = re.compile(f"unction(?i:{_NAMED})"), re.compile(f"UNCTION(?i:{_NAMED})")
_ROW = re.compile(
    rf"""function{_NAMED}|rocblas_function|\b(?:call_count|trans[AB]|ld[abc])["']? *:""", re.I
)
_CONTINUATION = re.compile(r"""\s*(?:["']?[\w.-]+["']? *[:,][^{]*|["']?[\w.-]*["']? *\}\s*)$""")
_COUNT_KEY = "call_count:"
_COUNT = re.compile(r" *([1-9][0-9]{0,17}) *\}[^{]*")
_SIZE = re.compile(
    r', *"?([MNK]|ld[a-e]|stride_[a-e]|batch_count|solution_index)"?: +(0|[1-9][0-9]{0,17})(?=[,}])'
)
# hipBLASLt logs a group as this key with no value, and then repeats the sizes for each member.
_MEMBERS = re.compile(r"grouped_gemm: +(?=m: )((?:(?:[mnk]|ld[a-e]|stride_[a-e]): [0-9]+, *)+)")
_MEMBER = re.compile(r"m: (\d+), *n: (\d+), *k: (\d+), *((?:ld.: \d+, *)*)")
_KERNEL_NAME = re.compile(r", *(?:solution|kernel)_[nN]ame: [^,}]*")
_PAIR = re.compile(r"""\s*["']?(\w+)["']?\s*:\s*["']?([^"':]*?)["']?\s*""")
_EXPANDS = re.compile(r"\[|\d *\.\. *\d")
_LONGEST_ROW_CHARACTERS = 16_384
_CUT_OFF = "this row is cut off before its closing brace"
_GARBLED = LeftOut("this row is not all `key: value` pairs; other output may have broken into it")


def mentions_profile_rows(text: str) -> bool:
    """Says whether the text, which may be a single line, holds a profile row."""
    for pattern in _FUNCTIONS:
        for found in pattern.finditer(text):
            near = text[max(0, found.start() - _LONGEST_ROW_CHARACTERS) : found.start()]
            before, brace, within = near.rpartition("{")
            if brace and "}" not in within and not _is_comment(before.rpartition("\n")[2]):
                return not is_gtest(text)
    return False


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


class _Template(NamedTuple):
    """A _Template holds what is common to rows that differ only in their sizes."""

    kind: CallKind | LeftOut
    numbers: dict[str, int]
    calls: int

    def sized(
        self, numbers: dict[str, int], defaults: InputDefaults, workload: Workload
    ) -> BenchCall | LeftOut:
        if isinstance(self.kind, LeftOut):
            return self.kind
        numbers = with_default_batch(self.numbers | numbers, self.kind, defaults, workload)
        return self.kind.sized(numbers)


def _left_out(why: LeftOut) -> _Template:
    return _Template(why, numbers={}, calls=1)


class ProfileRows:
    """ProfileRows collects the profile rows of one log.

    Give `take` each of the log's `plain_lines` in turn, then call `count` and `add_to` once.
    """

    def __init__(self, path: str, defaults: InputDefaults = NO_DEFAULTS) -> None:
        self._path, self._defaults = path, defaults
        # This maps a row's text, up to its count, to its first line, its repeats and its calls.
        self._logged: dict[str, list[int]] = {}
        self._others: dict[str, list[int]] = {}  # those that do not end with a count
        self._damaged: dict[str, list[int]] = {}
        self._unclosed: tuple[int, str] | None = None
        self._templates: dict[tuple[str, bool], _Template] = {}

    def take(self, number: int, line: str) -> bool:
        """Records the line if it is a row or part of one, and returns whether it is."""
        if self._unclosed:
            (first, begun), self._unclosed = self._unclosed, None
            # YAML writers wrap long rows, but a log's row that was cut has no end to wait for.
            is_wrapped = line[:1].isspace() or begun.rstrip().endswith(",")
            if (
                is_wrapped
                and len(begun + line) < _LONGEST_ROW_CHARACTERS
                and _CONTINUATION.match(line)
            ):
                self._take_row(first, f"{begun} {line.strip()}")
                return True
            _tally(self._damaged, _CUT_OFF, first)
        start = line.find("{")
        if start < 0 and "}" not in line:
            return False
        end = line.rfind(_COUNT_KEY)
        known = self._logged.get(line[start:end])
        if (
            known
            and "#" not in line[:start]
            and (count := _COUNT.fullmatch(line, end + len(_COUNT_KEY)))
        ):
            known[1] += 1
            known[2] += int(count[1])
            return True
        return not _is_comment(line) and self._take_new(number, line)

    def _take_new(self, number: int, line: str) -> bool:
        # Processes that share a stream can write into each other's lines.
        pieces = line.split("{")
        if found := "}" in pieces[0] and bool(_ROW.search(pieces[0])):
            _tally(self._damaged, "this row has lost its beginning", number)
        for before, piece in pairwise(pieces):
            # A line may end before anything has shown that it is a GEMM's.
            if _ROW.search(piece) or (before.rstrip().endswith("-") and "}" not in piece):
                found = True
                if self._unclosed:
                    _tally(self._damaged, _CUT_OFF, number)
                self._take_row(number, "{" + piece)
        return found

    def _take_row(self, number: int, row: str) -> None:
        self._unclosed = None
        head, _, tail = row.rpartition(_COUNT_KEY)
        if "}" not in row:
            self._unclosed = number, row
        elif head and (count := _COUNT.fullmatch(tail)):
            _tally(self._logged, head, number, int(count[1]))
        else:
            _tally(self._others, row.partition("}")[0], number)
        if len(self._logged) + len(self._others) > MOST_PROBLEMS:
            raise InputError(
                f"{self._path}:{number}",
                f"there are over {MOST_PROBLEMS:,} different rows; split the file",
            )

    def count(self, expansions: Expansions) -> None:
        """Counts the problems that lists and ranges make. Only a row that was typed has those."""
        for row, (number, _, _) in self._others.items():
            if _EXPANDS.search(row):
                place = f"{self._path}:{number}"
                try:
                    expander, test = self._parse(row, place)
                except InputError:
                    continue  # `add_to` reports it
                expansions.count(expander.most_cases(test), place)

    def add_to(self, workload: Workload, commands: Iterable[Entry]) -> list[Problem]:
        """Adds the rows to the workload, and returns their problems.

        `commands` are the same log's bench commands, whose calls are not counted again.
        """
        if self._unclosed:
            _tally(self._damaged, _CUT_OFF, self._unclosed[0])
        for reason, (number, repeats, _) in self._damaged.items():
            workload.skipped.add(f"{self._path}:{number}", reason, repeats)
        counted: Counter[tuple[object, ...]] = Counter()
        problems = []
        for entry in commands if self._logged or self._others else ():
            counted[_signature(entry.problem, entry.from_rocblas)] += entry.calls
        for place, call, repeats, calls in self._calls(workload):
            if isinstance(call, LeftOut):
                workload.skipped.add(place, call.reason, repeats)
                continue
            problems.append(call.problem)
            signature = _signature(call.problem, call.from_rocblas)
            if twice := min(calls, counted[signature]):
                counted[signature] -= twice
                calls -= twice
                workload.notes.add(
                    place,
                    "the log has this row's calls as bench commands too; they are counted once",
                    repeats,
                )
            if calls:
                call.add_to(workload, place, calls, repeats)
        return problems

    def _calls(self, workload: Workload) -> Iterator[tuple[str, BenchCall | LeftOut, int, int]]:
        """Yields each row's place, call, repeats and number of calls, in the file's order."""
        rows = [
            (tally, row, table is self._logged)
            for table in (self._logged, self._others)
            for row, tally in table.items()
        ]
        rows.sort(key=lambda each: each[0][0])
        self._logged, self._others = {}, {}
        rows.reverse()
        while rows:  # so that a row's text is freed as its problem is made
            (number, repeats, calls), row, is_logged = rows.pop()
            place = f"{self._path}:{number}"
            try:
                for template, numbers in self._read(row, place, is_logged, workload):
                    call = template.sized(numbers, self._defaults, workload)
                    yield place, call, repeats, calls * template.calls
            except InputError as error:
                if not is_logged and _COUNT_KEY not in row:
                    raise
                # Nobody typed it, so the rest of the log is still good.
                yield place, LeftOut(f"this row cannot be read: {error.message}"), repeats, calls

    def _read(
        self, row: str, place: str, is_logged: bool, workload: Workload
    ) -> Iterator[tuple[_Template, dict[str, int]]]:
        row = _MEMBERS.sub(_as_members, row) if "grouped_gemm" in row else row
        parts = _SIZE.split(f"{_KERNEL_NAME.sub('', row) if 'ame: ' in row else row}}}")
        numbers = dict(zip(map(str.lower, parts[1::3]), map(int, parts[2::3]), strict=True))
        rest = "".join(parts[::3])
        if len(numbers) != len(parts) // 3:
            yield _left_out(_GARBLED), {}
        elif template := self._templates.get((rest, is_logged)):
            yield template, numbers
        elif _EXPANDS.search(rest) and not is_logged:
            expander, test = self._parse(row, place)
            for case in expander.cases(test):
                yield _template(case, place, is_logged, self._defaults, workload), {}
        else:
            if pairs := _pairs(rest, place):
                template = _template(pairs, place, is_logged, self._defaults, workload)
            else:
                template = _left_out(_GARBLED)
            self._templates[rest, is_logged] = template
            yield template, numbers

    def _parse(self, row: str, place: str) -> tuple[Expander, YamlMapping]:
        """Parses a row that was written for `*-bench --yaml`, and may hold lists and ranges."""
        source = Spliced(row + "}", self._path)
        source.places = [place]
        document = load(source)[0]
        return Expander(document), document.tables[0]


def _as_members(logged: re.Match[str]) -> str:
    members = (
        "/".join([f"{m}x{n}x{k}", *lds.replace(": ", "=").replace(",", " ").split()])
        for m, n, k, lds in _MEMBER.findall(logged[1])
    )
    return f"grouped_gemm: {' '.join(members)}, "


def _tally(table: dict[str, list[int]], key: str, number: int, calls: int = 1) -> None:
    tally = table.setdefault(key, [number, 0, 0])
    tally[1] += 1
    tally[2] += calls


def _pairs(row: str, place: str) -> Case | None:
    case: Case = {}
    for text in row.strip("{}, \t").split(","):
        pair = _PAIR.fullmatch(" ".join(text.split()))
        if not pair or pair[1].lower() in case:
            return None
        case[pair[1].lower()] = scalar(pair[2], place)
    return case


def _template(
    case: Case, place: str, is_logged: bool, defaults: InputDefaults, workload: Workload
) -> _Template:
    if not any(key.endswith("function") for key in case):
        return _left_out(LeftOut("this row names no function; add one, such as `function: matmul`"))
    kind = read_case_kind(case, place, defaults, workload, is_logged or "call_count" in case)
    if isinstance(kind, LeftOut):
        return _left_out(kind)
    unknown = [
        f"the key {key!r} is not known, and is ignored" for key in case if key not in KNOWN_KEYS
    ]
    calls = single(case, "call_count").integer(1, LARGEST_STRIDE) if "call_count" in case else 1
    return _Template(kind._replace(notes=(*kind.notes, *unknown)), read_numbers(case), calls)


def _signature(problem: Problem, from_rocblas: bool) -> tuple[object, ...]:
    """Returns what a call's command and its row agree on. rocBLAS's rows blur alpha and beta."""
    shape = problem.m, problem.n, problem.k, problem.batch, problem.trans_a, problem.trans_b
    return from_rocblas, *shape, problem.a_type, problem.b_type
