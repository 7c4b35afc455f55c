"""This module derives a folder's tables from its journal, in bounded memory.

The tables can always be made again.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from sweep.core.tables import TRIALS, WINNERS, library_rows, winner_row
from sweep.core.trials import ProblemResult, SequenceTimes
from sweep.core.workload import Entry, Workload
from sweep.store.journal import Contents, row_keys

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
    """Writes the derived tables. Returns the winners and the sequences' records."""
    files, entries = contents.files, list(workload.entries.values())
    stamp = {MERGED_THROUGH: contents.last_name}
    winners = derive_winners(contents, entries)
    names = {sequence.id: sequence.name for sequence in workload.sequences}
    if sequences := derive_sequences(contents, names):
        files.write(SEQUENCES, json.dumps(sequences, indent=1).encode())
    for name, table in (WINNERS_PARQUET, winners), (LIBRARIES, derive_libraries(contents, entries)):
        with files.writing(name) as stream:
            parquet.write_table(
                table.replace_schema_metadata(stamp), stream, write_page_checksum=True
            )
    with files.writing(WINNERS_CSV) as stream:
        csv.write_csv(_inert(winners), stream)
    with (
        files.writing(RESULTS) as stream,
        parquet.ParquetWriter(
            stream, TRIALS.with_metadata(stamp), compression="zstd", write_page_checksum=True
        ) as writer,
    ):
        for table in derive_results(contents):
            writer.write_table(table, _ROW_GROUP_ROWS)
    return winners, sequences


def derive_results(contents: Contents) -> Iterator[pa.Table]:
    return (_marked(table, contents.wrong) for table in _row_groups(_segment_tables(contents)))


def _segment_tables(contents: Contents) -> Iterator[pa.Table]:
    """Yields each segment, marked with what was wrong in the failed attempts that it is part of."""
    for name, table in zip(contents.segments, contents.tables(), strict=True):
        attempts = (wrong for last, wrong in contents.wrong_through.items() if name <= last)
        yield _marked(table, {key: why for wrong in attempts for key, why in wrong.items()})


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
    """Marks every `ok` row of a wrong solution as wrong, since timing comes before checking."""
    if not wrong:
        return table
    position = pc.index_in(row_keys(table), pa.array(list(wrong)))
    tainted = pc.and_(pc.is_valid(position), pc.equal(table["status"], "ok"))
    reasons = pa.array(list(wrong.values())).take(position)
    for name, value in [("reason", reasons), ("validated", False), ("status", "wrong")]:
        column = pc.if_else(tainted, value, table[name])
        table = table.set_column(TRIALS.get_field_index(name), name, column)
    return table


def _results(
    contents: Contents, entries: Sequence[Entry]
) -> Iterator[tuple[Entry, str, ProblemResult]]:
    for model, outcomes in sorted(contents.outcomes.items()):
        for entry in entries:
            if isinstance(result := outcomes.get(entry.problem.id), ProblemResult):
                yield entry, model, result


def derive_winners(contents: Contents, entries: Sequence[Entry]) -> pa.Table:
    results = _results(contents, entries)
    rows = [winner_row(entry, model, result) for entry, model, result in results]
    return pa.Table.from_pylist(rows, WINNERS)


def derive_libraries(contents: Contents, entries: Sequence[Entry]) -> pa.Table:
    results = _results(contents, entries)
    rows = [row for entry, model, result in results for row in library_rows(entry, model, result)]
    return pa.Table.from_pylist(rows, WINNERS)


def derive_sequences(contents: Contents, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """Returns a record for each sequence on each device model. `names` is keyed by sequence id."""
    return [
        {"sequence_id": id, "name": name, "device": model, **asdict(times)}
        for model, outcomes in sorted(contents.outcomes.items())
        for id, name in names.items()
        if isinstance(times := outcomes.get(id), SequenceTimes)
    ]


def inert_text(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return re.sub(_FORMULA, _QUOTED, text)


def _inert(table: pa.Table) -> pa.Table:
    """Returns the winners in a form for CSV: lists are joined, and no text is a formula."""
    at = table.schema.get_field_index("tied_with")
    table = table.set_column(at, "tied_with", pc.binary_join(table["tied_with"], "; "))
    columns = [
        pc.replace_substring_regex(column, _FORMULA, _QUOTED)
        if column.type == pa.string()
        else column
        for column in table.columns
    ]
    return pa.table(columns, schema=table.schema)
