"""This module reads the rows of results that hipblaslt-bench prints, each below its header."""

import csv
import re
from collections.abc import Iterator

from sweep.core.problem import Problem
from sweep.readers.logs.lines import CUT_OFF, LineReader, LoggedCall
from sweep.readers.rocm.bench_calls import LeftOut
from sweep.readers.rocm.hipblaslt_override import PROBLEM_COLUMNS, is_stamped, read_entry
from sweep.readers.text.table import EXPONENT, column_key
from sweep.readers.text.table_damage import ROUNDED

_DELIMITERS = ",;\t|"
_LONGEST_LINE, _NEAR_TOP = 16_384, 4096
_OWN_TITLE = re.compile(r"hipblaslt.?gflops|grouped.?gemm")
_SOLUTION_NUMBER = re.compile(r"\[\d+\]:")
_ROW_START = re.compile(r"(?<![\w-])[NTC](?P<delimiter>[,;\t|])[NTC](?P=delimiter)\d")
_IDENTIFYING_KEYS = {"transa", "m", "n", "k", "d_type"}
_PARTIAL = "a result row has no E, alpha vector or calls, so each problem is plain and counts once"
_NO_INPUT_TYPES = "this release prints only D's type, so A, B and C are assumed to have it too"


def _may_be_header(text: str) -> bool:
    return bool(_OWN_TITLE.search(text.lower()))


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _without_prefix(cell: str) -> str:
    """Returns a cell without what the program or a log put before it, such as `[0]:`."""
    return cell if column_key(cell) in PROBLEM_COLUMNS else re.split(r"[\s:]", cell)[-1]


class BenchResults(LineReader):
    """BenchResults counts each problem once, since the program prints a row for each solution."""

    marker = "hipblaslt-Gflops"
    _titles: tuple[str, ...] = ()
    _delimiter = ","
    _used: tuple[int, ...] = ()  # the positions of the columns that describe the problem
    _is_below_header = False

    def may_be_in(self, block: str) -> bool:
        if is_stamped(block):
            return False
        # A spreadsheet's copy may have another letter case, or have lost the measurements.
        return super().may_be_in(block) or _may_be_header(block[:_NEAR_TOP])

    def identity(self, problem: Problem) -> tuple[object, ...]:
        # Older releases print neither the batch count nor the inputs' types.
        return problem.m, problem.n, problem.k, problem.trans_a, problem.trans_b

    def records(self, line: str) -> Iterator[str]:
        if len(line) > _LONGEST_LINE or not line.strip() or self._take_header(line):
            return
        was_below_header, self._is_below_header = self._is_below_header, False
        if not self._titles or self._delimiter not in line:
            return
        cells = _cells(line, self._delimiter)
        if len(cells) == len(self._titles) and any(cells):
            cells[0] = _without_prefix(cells[0])
            yield "\n".join(f"{self._titles[index]}\r{cells[index]}" for index in self._used)
        elif any(cells) and (was_below_header or _ROW_START.search(line)):
            yield ""

    def _take_header(self, line: str) -> bool:
        if not _may_be_header(line):
            return False
        delimiter = max(_DELIMITERS, key=line.count)
        titles = list(map(_without_prefix, _cells(line, delimiter)))
        keys = list(map(column_key, titles))
        if not _IDENTIFYING_KEYS.issubset(keys):
            return False
        # An override file has these columns too, but does not number its rows.
        if "solutionindex" in keys and not _SOLUTION_NUMBER.search(line):
            self._titles = ()
            return True
        self._titles, self._delimiter, self._is_below_header = tuple(titles), delimiter, True
        self._used = tuple(index for index, key in enumerate(keys) if key in PROBLEM_COLUMNS)
        return True

    def read(self, record: str, place: str, repeats: int) -> LoggedCall | LeftOut:
        if not record:
            return CUT_OFF
        cells = dict(pair.split("\r", 1) for pair in record.split("\n"))
        by_key = {column_key(title): text for title, text in cells.items()}
        notes = [_PARTIAL]
        if "atype" not in by_key:
            cells |= dict.fromkeys(("a_type", "b_type", "c_type"), by_key["d_type"])
            notes.append(_NO_INPUT_TYPES)
        if any(EXPONENT.fullmatch(by_key[key]) for key in by_key.keys() - {"alpha", "beta"}):
            notes.append(ROUNDED)
        call = LoggedCall.of(read_entry(cells, place), calls=1)
        return call if isinstance(call, LeftOut) else call._replace(notes=[*call.notes, *notes])
