"""This module reads the rows of aiter's 8-bit and 4-bit tables, and looks them up as aiter does."""

import csv
import io
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.exporters.c_parsing import c_integer
from sweep.readers.aiter import family_of
from sweep.servers.aiter_tables import (
    A4W4,
    A8W8,
    A8W8_SHUFFLED,
    ASSEMBLY,
    BLOCK_SCALE,
    BLOCK_SCALE_SHUFFLED,
    CK,
    TABLES,
    Table,
    compiled_a8w8_tokens,
    rounded_tokens,
)

Cells = dict[str, str]  # by column

# CK-Tile's block-scale kernels are in two tables, so they say neither.
_BY_KERNEL = {
    "a8w8_blockscale_bpreshuffle": BLOCK_SCALE_SHUFFLED,
    "fp8gemm_bf16_blockscale": BLOCK_SCALE_SHUFFLED,
    "a8w8_blockscale_1x": BLOCK_SCALE,
    "a8w8_bpreshuffle": A8W8_SHUFFLED,
    "I8gemm_bf16": A8W8_SHUFFLED,
    "a8w8_rowwise": A8W8,
    "a4w4_blockscale": A4W4,
    "f4gemm_bf16": A4W4,
}
_ARCHS_BY_UNITS = {80: "gfx942", 304: "gfx942", 256: "gfx950"}  # for a table without gfx


class Key(NamedTuple):
    """A Key is what aiter finds a row by."""

    arch: str
    units: int
    tokens: int
    features: int
    depth: int
    weights: str  # empty where the table has no column for their type


def table_named(file: str) -> Table | None:
    """Returns the table that a file's name says, as aiter's own names do."""
    family = family_of(file)
    if "batched" in Path(file).name or family.may_name_a_model:
        return None
    for table in TABLES:
        if (
            own := family_of(table.file_name)
        ).bits == family.bits and own.variants == family.variants:
            return table
    return None


def table_in(file: str, text: str) -> Table | None:
    """Returns the table that a file is, by its kernels or else by its name."""
    header = text.partition("\n")[0]
    if "kernelId" not in header or "B" in header.strip().split(","):
        return None
    found = {table for part, table in _BY_KERNEL.items() if part in text}
    if len(found) == 1:
        return found.pop()
    is_tile_only = not found and "a8w8_blockscale_cktile" in text
    return table_named(file) or (BLOCK_SCALE if is_tile_only else None)


def split_rows(text: str) -> list[tuple[int, list[str]]]:
    """Returns each line's number and cells, the header first. Raises csv.Error."""
    reader = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    return [(reader.line_num, cells) for cells in reader if cells]


def missing_columns(table: Table, header: Iterable[str]) -> list[str]:
    unread = {"gfx", "us", "tflops", "bw", "errRatio"}
    return [name for name in table.columns if name not in {*unread, *header}]


def cells_of(header: list[str], cells: list[str]) -> Cells:
    """Returns a row by column. Raises ValueError if aiter would misread it."""
    if len(cells) > len(header):
        raise ValueError("it has more cells than the header; remove the others")
    return dict(zip(header, cells + [""] * len(header), strict=False))


def key_of(table: Table, cells: Cells) -> Key:
    """Returns a row's key. Raises ValueError if a size is no integer."""
    units, m, n, k = (c_integer(cells[name], name) for name in ("cu_num", "M", "N", "K"))
    arch = cells.get("gfx") or _ARCHS_BY_UNITS.get(units, "")
    return Key(arch, units, m, n, k, cells["q_dtype_w"] if table.is_typed else "")


def read_rows(table: Table, path: Path) -> dict[Key, Cells]:
    """Returns a file's rows, to be kept. Raises InputError rather than lose one."""
    rows: dict[Key, Cells] = {}
    line = 1
    try:
        text = path.read_text("utf-8-sig")
        (line, header), *lines = split_rows(text)
        if missing_columns(table, header) or table_in(path.name, text) not in (table, None):
            raise ValueError(f"it is not aiter's {table.name} table")
        for line, cells in lines:  # noqa: B007 (for the message)
            row = cells_of(header, cells)
            if rows.setdefault(key_of(table, row), row) != row:
                raise ValueError("an earlier row has the same key")
    except (OSError, ValueError, csv.Error) as error:
        remedy = "mend what `sweep check` says of it, or choose another -o"
        raise InputError(
            f"{path}:{line}", f"its rows cannot be kept ({error}); {remedy}"
        ) from error
    return rows


def backend_of(table: Table, cells: Cells) -> str:
    if table.has_libtype:
        return cells["libtype"]
    return ASSEMBLY if table is A4W4 and "_ZN" in cells["kernelName"] else CK


def rows_found(table: Table, rows: Collection[Key], key: Key) -> tuple[Key | None, Key | None]:
    """Returns the rows that give a GEMM its splitK and its kernel. `rows` are in the file's order.

    They differ only in A8W8, whose kernel a compiled lookup finds. That one rounds otherwise, and
    takes the last row of any type.
    """
    counts = key.tokens, *rounded_tokens(key.tokens, key.features)
    found = next((row for n in counts if (row := key._replace(tokens=n)) in rows), None)
    if table is not A8W8:
        return found, found
    untyped = {row[:-1]: row for row in rows}
    tried = key, key._replace(tokens=compiled_a8w8_tokens(key.tokens))
    return found, next((untyped[each[:-1]] for each in tried if each[:-1] in untyped), None)
