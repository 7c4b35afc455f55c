"""This module reads a CSV table of recorded times, which has a row per problem and solution."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

import pyarrow as pa

from sweep.app.replay.recording import Cell, Recording
from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.trials import solution_key
from sweep.core.values import Value

PROVIDER = "recorded"
_SIZES = ("m", "n", "k", "batch")
_TIME_COLUMN = re.compile(r"time_us|(us|ms)_\d+")
_TITLE_LINES = 20
_FAILED = ("", "nan", "inf", "-inf", "null", "n/a", "-")


def _normal(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _lines(path: str) -> list[str]:
    try:
        with pa.input_stream(path) as stream:  # unpacks by the name's ending
            return str(stream.read(), "utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(
            path, "is not UTF-8 text; save it as CSV UTF-8, and name a packed file .csv.gz"
        ) from error
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(path, f"cannot be read ({cause}); check the path") from error


def _rows(path: str) -> Iterator[tuple[str, list[str]]]:
    """Yields the header and the rows below it, each with its place."""
    lines = _lines(path)
    for start, line in enumerate(lines[:_TITLE_LINES]):
        delimiter = max(",;\t", key=line.count)
        names = [_normal(name.strip(' "')) for name in line.split(delimiter)]
        if len(names) > 1 and ("gflops" in names or any(map(_TIME_COLUMN.fullmatch, names))):
            reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
            try:
                for row in reader:
                    if any(cells := [cell.strip() for cell in row]):
                        yield f"{path}:{start + reader.line_num}", cells
            except csv.Error as error:
                place = f"{path}:{start + reader.line_num}"
                raise InputError(place, f"is not CSV ({error}); check the quotes") from error
            return
    raise InputError(
        path, "has no header with gflops or time_us; name the columns m,n,k,batch,solution,gflops"
    )


def _figure(text: str, column: str, place: str) -> float | None:
    """Returns a time or a rate, or None for a failure, which tools write as 0, -1, NaN or ""."""
    if text.lower() in _FAILED:
        return None
    if "," in text:
        raise Value(text, column, place).error("which has a comma; write it like 1234.5")
    figure = Value(text, column, place).number()
    return figure if figure > 0 else None


def _size(text: str, column: str, place: str) -> int:
    return Value(text.removesuffix(".0"), column, place).integer()  # as pandas may write it


@cache
def _problem(m: int = 1, n: int = 1, k: int = 1, batch: int = 1) -> Problem:
    return Problem.create(m, n, k, batch=batch)


class _Columns:
    def __init__(self, header: Sequence[str], place: str) -> None:
        self.names = names = [_normal(name) for name in header]
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise InputError(place, f"the column {twice[0]} is there twice; remove one")
        self.sizes = [name for name in _SIZES if name in names]
        self.times = [name for name in names if _TIME_COLUMN.fullmatch(name)] or ["gflops"]
        known = (*_SIZES, *self.times, "gflops", "solution", "")
        self.others = [name for name in names if name not in known]
        if (self.sizes or self.times == ["gflops"]) and (lacking := set("mnk") - set(names)):
            raise InputError(place, f"the header lacks {', '.join(sorted(lacking))}; add it")
        if "solution" not in names and not self.others:
            raise InputError(place, "the header lacks solution; add a column of solutions' names")

    def notes(self) -> list[str]:
        notes = ["the table gives no types or transposes, so the result tables say f32 NN"]
        if not self.sizes:
            notes = ["the table has no m, n and k, so it is one problem, stored as 1x1x1"]
        if self.others:
            fate = "are ignored" if "solution" in self.names else "are taken as parameters"
            notes.append(f"the columns {', '.join(self.others)} {fate}")
        return notes

    def read(self, cells: Sequence[str], place: str) -> tuple[Problem, str, list[float]]:
        if len(cells) < len(self.names) - self.names.count("") or any(cells[len(self.names) :]):
            raise InputError(
                place,
                f"has {len(cells)} cells, and the header {len(self.names)}; "
                "mend or remove the row, and quote a name that has commas",
            )
        row = dict(zip(self.names, cells, strict=False))
        problem = _problem(**{name: _size(row[name], name, place) for name in self.sizes})
        solution = row.get("solution", ",".join(f"{name}={row[name]}" for name in self.others))
        if not solution:
            raise InputError(place, "solution is empty; give it a name, or remove the row")
        samples_us = [
            problem.flops / figure / 1e3 if name == "gflops" else figure * _us_per_unit(name)
            for name in self.times
            if (figure := _figure(row[name], name, place))
        ]
        return problem, solution_key(PROVIDER, solution), samples_us


def _us_per_unit(column: str) -> float:
    return 1e3 if column.startswith("ms") else 1


def read_table(path: str) -> Recording:
    rows = _rows(path)
    header_place, header = next(rows)
    columns = _Columns(header, header_place)
    samples: dict[Problem, dict[str, list[float]]] = {}
    for place, cells in rows:
        if cells != header:  # tables that were joined end to end repeat it
            problem, key, samples_us = columns.read(cells, place)
            samples.setdefault(problem, {}).setdefault(key, []).extend(samples_us)
    if not samples:
        raise InputError(header_place, "has no rows below its header; add some")
    failed: Cell = "the table has no time for it"
    cells_of = {
        problem: {key: samples_us or failed for key, samples_us in own.items()}
        for problem, own in samples.items()
    }
    return Recording("replay", cells_of, notes=columns.notes())
