"""Derives a folder's tables from its journal, in bounded memory. They can always be made again."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from sweep.display.console import make_console, say
from sweep.errors import SweepError, describe
from sweep.report.page import render_report
from sweep.store import manifest
from sweep.store.files import Files
from sweep.store.journal import Contents, row_keys
from sweep.store.tables import TRIALS, WINNERS, library_rows, winner_row
from sweep.trials import PassTimes, Verdict
from sweep.workload.workload import Entry, Workload

RESULTS, WINNERS_PARQUET, WINNERS_CSV = "results.parquet", "winners.parquet", "winners.csv"
LIBRARIES, SEQUENCES, REPORT = "libraries.parquet", "sequences.json", "report.html"
TENSILE_CSV, TENSILE_WINNER_CSV = "tensile.csv", "tensile_CSVWinner.csv"
DERIVED = (
    *(RESULTS, WINNERS_PARQUET, WINNERS_CSV, LIBRARIES, SEQUENCES, REPORT),
    *(TENSILE_CSV, TENSILE_WINNER_CSV),
)
# In each Parquet file's metadata: the last file of the journal that went into it.
MERGED_THROUGH = b"merged_through"
_FORMULA, _QUOTED = r"^([=+\-@\t\r])", r"'\1"
_ROW_GROUP_ROWS = 128 * 1024


def merge(contents: Contents, workload: Workload) -> tuple[pa.Table, list[dict[str, Any]]]:
    """Write every derived file. Returns the winners, and the sequences' records."""
    files, entries = contents.files, list(workload.entries.values())
    stamp = {MERGED_THROUGH: max(contents.segments + contents.torn, default="")}
    winners = derive_winners(contents, entries)
    names = {sequence.id: sequence.name for sequence in workload.sequences}
    if sequences := derive_sequences(contents, names):
        files.write(SEQUENCES, json.dumps(sequences, indent=1).encode())
    for name, table in (WINNERS_PARQUET, winners), (LIBRARIES, derive_libraries(contents, entries)):
        with files.writing(name) as stream:
            parquet.write_table(table.replace_schema_metadata(stamp), stream)
    with files.writing(WINNERS_CSV) as stream:
        csv.write_csv(_inert(winners), stream)
    with (
        files.writing(RESULTS) as stream,
        parquet.ParquetWriter(stream, TRIALS.with_metadata(stamp), compression="zstd") as writer,
    ):
        for table in derive_results(contents):
            writer.write_table(table, _ROW_GROUP_ROWS)
    _store_report(files, entries, winners, sequences)
    return winners, sequences


class _Merged(NamedTuple):
    files: Files
    manifest: dict[str, Any]
    entries: list[Entry]
    winners: pa.Table
    sequences: list[dict[str, Any]]

    def result_batches(self, columns: list[str]) -> Iterator[pa.Table]:
        with self.files.open(RESULTS) as source:
            results = parquet.ParquetFile(source)
            for group in range(results.num_row_groups):
                yield results.read_row_group(group, columns)


def _store_report(
    files: Files, entries: list[Entry], winners: pa.Table, sequences: list[dict[str, Any]]
) -> None:
    try:
        described = json.loads(files.read(manifest.NAME) or b"")
        files.write(REPORT, render_report(_Merged(files, described, entries, winners, sequences)))
    except Exception as error:  # whatever it is, the results are stored, and matter more
        with suppress(SweepError):
            files.remove(REPORT)  # an earlier one would pass for this run's
        notice = f"{REPORT} was not written ({describe(error)}); `sweep report` tries again"
        say(make_console(stderr=True), notice, "yellow")


def derive_results(contents: Contents) -> Iterator[pa.Table]:
    return (_marked(table, contents.wrong) for table in _row_groups(contents.tables()))


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    rows = 0
    for table in tables:
        waiting.append(table)
        if (rows := rows + table.num_rows) >= _ROW_GROUP_ROWS:
            yield pa.concat_tables(waiting)
            waiting, rows = [], 0
    if rows:
        yield pa.concat_tables(waiting)


def _marked(table: pa.Table, wrong: dict[str, str]) -> pa.Table:
    """A solution is timed before it is checked. If it is wrong, none of its rows may read `ok`."""
    if not wrong:
        return table
    position = pc.index_in(row_keys(table), pa.array(list(wrong)))
    tainted = pc.and_(pc.is_valid(position), pc.equal(table["status"], "ok"))
    reasons = pa.array(list(wrong.values())).take(position)
    for name, value in [("reason", reasons), ("validated", False), ("status", "wrong")]:
        column = pc.if_else(tainted, value, table[name])
        table = table.set_column(TRIALS.get_field_index(name), name, column)
    return table


def _verdicts(contents: Contents, entries: Sequence[Entry]) -> Iterator[tuple[Entry, str, Verdict]]:
    for model, outcomes in sorted(contents.outcomes.items()):
        for entry in entries:
            if isinstance(verdict := outcomes.get(entry.problem.id), Verdict):
                yield entry, model, verdict


def derive_winners(contents: Contents, entries: Sequence[Entry]) -> pa.Table:
    rows = [winner_row(*each) for each in _verdicts(contents, entries)]
    return pa.Table.from_pylist(rows, WINNERS)


def derive_libraries(contents: Contents, entries: Sequence[Entry]) -> pa.Table:
    rows = [row for each in _verdicts(contents, entries) for row in library_rows(*each)]
    return pa.Table.from_pylist(rows, WINNERS)


def derive_sequences(contents: Contents, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """`names` is by sequence id."""
    return [
        {"sequence_id": id, "name": name, "device": model, **asdict(times)}
        for model, outcomes in sorted(contents.outcomes.items())
        for id, name in names.items()
        if isinstance(times := outcomes.get(id), PassTimes)
    ]


def inert_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return re.sub(_FORMULA, _QUOTED, text)


def _inert(table: pa.Table) -> pa.Table:
    """The winners as a CSV can hold them: lists joined, and no text that is a formula."""
    at = table.schema.get_field_index("tied_with")
    table = table.set_column(at, "tied_with", pc.binary_join(table["tied_with"], "; "))
    columns = [
        pc.replace_substring_regex(column, _FORMULA, _QUOTED)
        if column.type == pa.string()
        else column
        for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)
