"""This module finds the rows of a table that were cut off, or rounded by a spreadsheet."""

from collections.abc import Collection

from sweep.core.workload import Workload
from sweep.readers.text.table import EXPONENT, TableRow

ROUNDED = (
    "a whole number has an exponent, so a spreadsheet may have rounded it (1024 becomes 1.02E+03); "
    "check it, or save the column as plain numbers"
)
_FRACTIONAL = ("alpha", "beta", "clamp")  # the beginnings of keys


def is_usable(row: TableRow, used: Collection[str], workload: Workload) -> bool:
    """Says whether the row has all the columns whose keys are `used`, and reports any damage."""
    if row.absent:
        ends = f"this row ends before its {row.header[row.absent[0]]} column"
        if any(key in used for key in row.absent) or (row.last_key in used and not row.is_ended):
            workload.skipped.add(row.place, f"{ends}; if it is whole, give it every cell")
            return False
        if row.last_key in used:
            workload.notes.add(row.place, f"{ends}; check that it is not cut off")
    if any(
        EXPONENT.fullmatch(cell.text) and key in used and not key.startswith(_FRACTIONAL)
        for key, cell in row.cells.items()
    ):
        workload.notes.add(row.place, ROUNDED)
    return True
