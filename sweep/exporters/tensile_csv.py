"""This module writes Tensile's result CSV: a row per size, and a GFLOP/s column per solution."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.tables import TRIALS
from sweep.core.units import count
from sweep.exporters.base import ExportFormat, ExportOptions, ExportResult
from sweep.exporters.writing import write_files
from sweep.store.merge import TENSILE_CSV, TENSILE_WINNER_CSV, inert_text
from sweep.store.stored import StoredRun

_TRIAL_KEY = ["device", "problem_id", "provider", "solution"]
_TRIAL_COLUMNS = [*_TRIAL_KEY, "status", "time_us"]
_NO_FIGURE = -1
_SIZE_FIELDS = "m n k batch lda ldb ldc ldd stride_a stride_b stride_c stride_d"

_SolutionKey = tuple[str, str]  # its provider and its name


class TensileCsvExport(ExportFormat):
    """A TensileCsvExport writes one CSV file for each kind of problem and device model."""

    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        sheets = _sheets(run)
        if not sheets:
            raise InputError(run.location, "has no finished problem; run the sweep's command again")
        lines = []
        for number, sheet in enumerate(sheets, start=1):
            numbered = path.parent / _numbered(path.name, number)
            lines += write_files({numbered: b"".join(sheet.lines(winner_columns=True))})
            lines.append(f"{numbered}: {sheet}")
        return ExportResult(lines)


def store_tensile_csv(run: StoredRun, winner_columns: bool) -> list[str]:
    """Writes the files into the run folder, and returns lines for the user."""
    lines = []
    for number, sheet in enumerate(_sheets(run), start=1):
        name = _numbered(TENSILE_WINNER_CSV if winner_columns else TENSILE_CSV, number)
        with run.files.writing(name) as stream:
            for line in sheet.lines(winner_columns):
                stream.write(line)
        lines.append(f"{name}: {sheet}")
    return lines


def _numbered(name: str, number: int) -> str:
    path = PurePosixPath(name)
    return name if number == 1 else f"{path.stem}-{number}{path.suffix}"


class _Sheet:
    """A _Sheet is one kind of problem on one device model, since the CSV cannot name either."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.rows: list[tuple[Problem, dict[str, Any], pa.Table]] = []  # with winner and trials

    def __str__(self) -> str:
        problem = self.rows[0][0]
        kind = str(problem).partition(" ")[2]
        return f"{count(len(self.rows), 'size')} of {kind} on {self.device}"

    def lines(self, winner_columns: bool) -> Iterator[bytes]:
        solutions = dict.fromkeys(each for *_, trials in self.rows for each in _times_us(trials))
        index_of = {solution: index for index, solution in enumerate(solutions)}
        namesakes = Counter(name for _, name in solutions)
        names = [
            inert_text(f"{provider}:{name}" if namesakes[name] > 1 else name)
            for provider, name in solutions
        ]
        header = ["GFlops", "SizeI", "SizeJ", "SizeK", "SizeL"]
        header += ["LDD", "LDC", "LDA", "LDB", "WinnerFreq"]
        if winner_columns:
            header += ["WinnerGFlops", "WinnerTimeUS", "WinnerIdx", "WinnerName"]
        yield _line([*header, "TotalFlops", "WinnerPower", "WinnerTemperature", *names])
        for position, (problem, winner, trials) in enumerate(self.rows):
            times_us = _times_us(trials)
            best: list[object] = [_NO_FIGURE, _NO_FIGURE, _NO_FIGURE, ""]
            if (chosen := (winner["provider"], winner["solution"])) in index_of:
                time_us = times_us[chosen] = winner["time_us"]
                index = index_of[chosen]
                best = [_gflops(problem, time_us), f"{time_us:.6g}", index, names[index]]
            # Clocks, power and temperature are not measured.
            cells: list[object] = [position, problem.m, problem.n, problem.batch, problem.k]
            cells += [problem.ldd, problem.ldc, problem.lda, problem.ldb, ""]
            if winner_columns:
                cells += best
            speeds = [_gflops(problem, times_us.get(solution)) for solution in solutions]
            yield _line([*cells, problem.flops, "", "", *speeds])


def _sheets(run: StoredRun) -> list[_Sheet]:
    no_trials = TRIALS.empty_table().select(_TRIAL_COLUMNS)
    # A solution's last row is from the furthest stage that it reached.
    last = pc.ScalarAggregateOptions(skip_nulls=False)
    trials = (
        pa.concat_tables([no_trials, *run.result_batches(_TRIAL_COLUMNS)])
        .group_by(_TRIAL_KEY, use_threads=False)
        .aggregate([("status", "last", last), ("time_us", "last", last)])
        .rename_columns({"status_last": "status", "time_us_last": "time_us"})
        .sort_by([(name, "ascending") for name in _TRIAL_KEY])
    )
    counts = trials.group_by(_TRIAL_KEY[:2]).aggregate([([], "count_all")])
    trials_of: dict[tuple[str, str], pa.Table] = defaultdict(lambda: trials.slice(0, 0))
    start = 0
    for row in counts.sort_by([(name, "ascending") for name in _TRIAL_KEY[:2]]).to_pylist():
        trials_of[row["device"], row["problem_id"]] = trials.slice(start, row["count_all"])
        start += row["count_all"]

    sheets: dict[tuple[str, Problem], _Sheet] = {}
    no_size: dict[str, Any] = dict.fromkeys(_SIZE_FIELDS.split(), 0)
    for winner in run.winners.select([*_TRIAL_KEY, "time_us"]).to_pylist():
        device, problem = winner["device"], run.problems[winner["problem_id"]]
        sheet = sheets.setdefault((device, replace(problem, **no_size)), _Sheet(device))
        sheet.rows.append((problem, winner, trials_of[device, winner["problem_id"]]))
    return list(sheets.values())


def _times_us(trials: pa.Table) -> dict[_SolutionKey, float | None]:
    return {
        (row["provider"], row["solution"]): row["time_us"] if row["status"] == "ok" else None
        for row in trials.to_pylist()
    }


def _gflops(problem: Problem, time_us: float | None) -> object:
    return f"{problem.flops / time_us / 1e3:.6g}" if time_us else _NO_FIGURE


def _line(cells: list[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n").encode() + b"\n"
