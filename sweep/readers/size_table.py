"""This module reads a table of M, N and K: a plain one (column-major) or one of aiter's."""

from typing import Any

from sweep.core.errors import InputError
from sweep.core.fields import READ_FIELD, TRANSPOSES
from sweep.core.values import Value
from sweep.core.workload import Entry, Timing, Workload
from sweep.readers import aiter
from sweep.readers.defaults import InputDefaults
from sweep.readers.fields import MOST_CALLS, Fields, build_problem, with_defaults
from sweep.readers.text.table import TableRow, column_key, table_rows, whole
from sweep.readers.text.table_damage import is_usable

_OTHER_TITLES = {
    "batch": "b batchcount batchsize batches",
    "dtype": "type datatype precision indtype inputtype",
    "d_type": "outdtype outputtype",
    "trans": "transpose transposes layout",
    "trans_a": "transa transposea",
    "trans_b": "transb transposeb",
    "calls": "calls count callcount",
}
_FIELDS = {column_key(name): name for name in READ_FIELD} | {
    key: name for name, keys in _OTHER_TITLES.items() for key in keys.split()
}
# A table that has one of these describes BLAS's operands, and so is column-major.
_BLAS_FIELDS = {"trans", "trans_a", "trans_b", "a_type", "b_type", "scale_a", "scale_b", "sparse"}
_BLAS_FIELDS |= {"members", "experts", "swizzle_a", "swizzle_b", "bias_gradient"}
_BLAS_FIELDS |= {name for name in READ_FIELD if name.startswith(("ld", "stride_"))}
_AS_AITERS = "M, N and K are read as aiter's: row-major, so a problem is NxMxK, TN"
_AS_BLAS = "M, N and K are read as BLAS's: column-major"


def read_size_table(text: str, file: str, defaults: InputDefaults, workload: Workload) -> None:
    family, header, listed_before = aiter.family_of(file), None, workload.listed
    for row in table_rows(text, file):
        if row.is_text:
            workload.skipped.add(row.place, "this row has no sizes")
            continue
        if row.header is not header:
            header, columns = row.header, _columns(row)
            is_aiters = _is_row_major(row, columns, family, defaults, file, workload)
            used = {*columns, *aiter.PROBLEM_COLUMNS} if is_aiters else set(columns)
            known = {*used, *aiter.RESULT_COLUMNS} if is_aiters else used
            if ignored := [title for key, title in header.items() if key not in known]:
                workload.notes.add(file, f"these columns are ignored: {', '.join(ignored)}")
        if not is_usable(row, used, workload):
            continue
        try:
            _read_row(row, columns, family if is_aiters else None, defaults, workload)
        except InputError as error:
            if row.is_ended or workload.listed == listed_before:
                raise
            workload.skipped.add(row.place, f"the file ends within this row: {error.message}")


def _read_row(
    row: TableRow,
    columns: dict[str, str],
    family: aiter.Family | None,
    defaults: InputDefaults,
    workload: Workload,
) -> None:
    """Adds a row's problem. `family` is None unless the table is aiter's."""
    if missing := [size.upper() for size in "mnk" if size not in row.cells]:
        raise InputError(row.place, f"{', '.join(missing)} is empty; fill it in")
    fields = {
        name: _read_cell(name, row.cells[key]) for key, name in columns.items() if key in row.cells
    }
    calls = fields.pop("calls", 1)
    if 0 in (calls, fields["m"], fields["n"], fields["k"], fields.get("batch")):
        workload.skipped.add(row.place, "a size is 0" if calls else "it has 0 calls")
        return
    if family:
        fields = aiter.aiter_fields(row.cells, row.place, fields, family, defaults, workload)
    from_aiter = bool(family and (family.is_aiters or aiter.has_aiter_columns(row)))
    _add(row.place, with_defaults(fields, defaults, workload), calls, from_aiter, workload)


def _add(place: str, fields: Fields, calls: int, from_aiter: bool, workload: Workload) -> None:
    if fields.keys().isdisjoint(("dtype", "a_type", "b_type")):
        workload.notes.add(place, "no type is named, so f32 is assumed; --dtype sets it")
    if fields.keys().isdisjoint(("trans", "trans_a", "trans_b")):
        workload.notes.add(place, "no transposes are named, so NN is assumed; --trans sets them")
    entry = Entry(build_problem(fields, lambda _: place), Timing(), calls, from_aiter=from_aiter)
    workload.add_entry(entry, listed=1)


def _columns(row: TableRow) -> dict[str, str]:
    """Returns the field that each column gives, by the column's key."""
    titles: dict[str, str] = {}
    columns = {key: _FIELDS[key] for key in row.header if key in _FIELDS}
    for key, name in columns.items():
        if (first := titles.setdefault(name, row.header[key])) != row.header[key]:
            raise InputError(
                row.place, f"the columns {first} and {row.header[key]} both give {name}; rename one"
            )
    return columns


def _is_row_major(
    row: TableRow,
    columns: dict[str, str],
    family: aiter.Family,
    defaults: InputDefaults,
    file: str,
    workload: Workload,
) -> bool:
    if not _BLAS_FIELDS.isdisjoint(columns.values()):
        workload.column_major[file] = "a table that describes A and B, as by transposes or lds,"
        return False
    if aiter.has_aiter_columns(row):
        workload.notes.add(file, _AS_AITERS)
        return True
    if defaults.order:
        workload.options_used.add("order")
        return defaults.order == "row"
    if family.is_aiters:
        workload.notes.add(file, f"by the file's name, {_AS_AITERS}; --order column changes that")
    else:
        workload.notes.add(file, f"{_AS_BLAS}; for aiter's or a linear layer's, give --order row")
    return family.is_aiters


def _read_cell(name: str, cell: Value) -> Any:
    if name in ("m", "n", "k", "batch"):
        return whole(cell).integer(least=0)
    if name == "calls":
        return whole(cell).integer(0, MOST_CALLS)
    if name in ("trans_a", "trans_b"):
        if cell.is_boolean:
            return "T" if cell.boolean() else "N"
        return cell.choice(TRANSPOSES)
    return READ_FIELD[name](whole(cell) if name.startswith(("ld", "stride_")) else cell)
