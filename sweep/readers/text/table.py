"""This module reads the rows of a table with columns M, N and K, however a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.values import Value

_DELIMITERS = ",;\t| "
_MOST_LINES_ABOVE, _LONGEST_HEADER = 100, 10_000
_YAML_OR_COMMENT = re.compile(r"^\s*#|:\s")
_PROSE_OR_COMMAND = re.compile(r"[,;=]|\s[-\d]")
_COMMENT = re.compile(r"#(?![A-Z/0#]+[!?]?$)")  # but not a spreadsheet's #REF! or #N/A
# This allows two zeros at most, since 4.000 is four thousand in much of the world.
_WHOLE_WITH_POINT = re.compile(r"([0-9]+)[.,]00?")
EXPONENT = re.compile(r"[0-9]{1,20}(?:[.,][0-9]{1,20})?[eE]\+?[0-9]{1,2}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[.,'\u2019\s][0-9]{3})+")


class TableRow(NamedTuple):
    """A TableRow is one row of a table, together with the header above it."""

    line: int
    place: str
    header: dict[str, str]  # each column's title as written, by its key
    cells: dict[str, Value]  # by key, without the empty ones
    absent: list[str]  # the keys of the columns that a short row does not reach
    last_key: str  # of the last column that it does reach
    is_ended: bool  # a line end follows it

    @property
    def is_text(self) -> bool:
        """Says whether the row has no sizes, as in a caption, a total or a footnote."""
        sizes = [self.cells[key].text for key in "mnk" if key in self.cells]
        return not any(text[0].isdigit() for text in sizes)


def column_key(title: str) -> str:
    """Returns a title's key. `Batch size`, `batch_size` and `BatchSize (requests)` share one."""
    if title.lower() == "d_type":
        return "d_type"  # which is not dtype
    return re.sub(r"\(.*|[\W_]", "", title.lower())


def whole(cell: Value) -> Value:
    """Returns a cell without the decimals or exponent that a spreadsheet gives to whole numbers."""
    if EXPONENT.fullmatch(cell.text):
        number = Decimal(cell.text.replace(",", "."))
        return cell._replace(text=str(int(number))) if number == int(number) else cell
    if _GROUPED.fullmatch(cell.text):
        digits = re.sub(r"\D", "", cell.text)
        raise cell.error(
            f"whose separator may mark thousands or decimals; if it is {digits}, write that"
        )
    match = _WHOLE_WITH_POINT.fullmatch(cell.text)
    return cell._replace(text=match[1]) if match else cell


def _is_header(cells: list[str]) -> bool:
    return {"m", "n", "k"} <= set(map(column_key, cells))


def _find_header(text: str) -> tuple[int, str, list[str]] | None:
    """Returns the number of lines above the first header, its delimiter, and its titles."""
    lines = text.split("\n", _MOST_LINES_ABOVE + 1)[: _MOST_LINES_ABOVE + 1]
    # Spaces come last, since a title may speak of "M, N and K".
    for delimiters in (_DELIMITERS[:-1], " "):
        for above, line in enumerate(lines):
            if len(line) > _LONGEST_HEADER or _YAML_OR_COMMENT.search(line):
                continue
            for delimiter in delimiters:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if _is_header(cells) and not (delimiter == " " and _PROSE_OR_COMMAND.search(line)):
                    return above, delimiter, cells
    return None


def is_table(text: str) -> bool:
    return _find_header(text) is not None


def header_keys(text: str) -> list[str]:
    """Returns the column keys of the first header, or an empty list if the text is no table."""
    found = _find_header(text)
    return list(map(column_key, found[2])) if found else []


def table_rows(text: str, file: str) -> Iterator[TableRow]:
    """Yields the rows. A later header begins another table, as where files were joined."""
    if not (found := _find_header(text)):
        raise InputError(file, "has no header that names M, N and K; add one")
    above, delimiter, _ = found
    body = io.StringIO(text.split("\n", above)[-1])
    unended_line = text.count("\n") + 1
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    titles: list[str] = []
    line = above + 1
    try:
        for cells in reader:
            place, cells = f"{file}:{line}", [cell.strip() for cell in cells]
            if not titles or (("K" in cells or "k" in cells) and _is_header(cells)):
                titles, keys = cells, _keys(cells, place)
                header = {key: title for key, title in zip(keys, titles, strict=True) if key}
            elif "".join(cells).strip("-:= ") and not _COMMENT.match(cells[0]):
                filled = {
                    key: Value(cell, title, place)
                    for key, title, cell in zip(keys, titles, cells, strict=False)
                    if key and cell
                }
                absent = list(filter(None, keys[len(cells) :]))
                last_key, is_ended = keys[: len(cells)][-1], above + reader.line_num < unended_line
                row = TableRow(line, place, header, filled, absent, last_key, is_ended)
                if any(cells[len(titles) :]) and not row.is_text:
                    raise InputError(
                        place,
                        f"this row has {len(cells)} cells, and the header {len(titles)}; "
                        "name every column, and write numbers with no thousands separator",
                    )
                yield row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file}:{line}", f"is not valid CSV ({error}); check its quotes"
        ) from error


def _keys(titles: list[str], place: str) -> list[str]:
    keys = [column_key(title) for title in titles]
    for size in "mnk":
        if keys.count(size) > 1:
            raise InputError(place, f"two columns are named {size.upper()}; rename one")
    return keys
