"""This module lays a table out for the terminal's width, in one line a row or in two."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from sweep.report.console import plain

_GAP, _INDENT = "  ", "  "
_SHORTEST_NAME, _INDEX_WIDTH = 20, 8  # a name begins with its index, which is never cut


class Table:
    """A Table is rows of text under headers. A header that begins with `>` is aligned right.

    Where a row does not fit, its first cell gets a line of its own, and the `minor` columns follow
    it there as far as they fit. With `ends_in_name`, the last column may be cut short.
    """

    def __init__(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[str]],
        minor: Collection[str] = (),
        ends_in_name: bool = False,
    ) -> None:
        self._is_numeric = [header.startswith(">") for header in headers]
        self._headers = [header.lstrip(">") for header in headers]
        self._rows = [[plain(cell).plain for cell in row] for row in rows]
        self._widths = [
            max(map(cell_len, cells)) for cells in zip(self._headers, *self._rows, strict=True)
        ]
        self._minor = [at for at, header in enumerate(self._headers) if header in minor]
        self._ends_in_name = ends_in_name

    def _least_width(self, columns: Sequence[int]) -> int:
        *widths, last = (self._widths[at] for at in columns)
        last = min(last, _SHORTEST_NAME) if self._ends_in_name else last
        return sum(widths) + last + len(_GAP) * len(widths)

    def _line(self, cells: Sequence[str], columns: Sequence[int], width: int, indent: str) -> Text:
        padded = []
        for at in columns:
            padding = " " * (self._widths[at] - cell_len(cells[at]))
            padded.append(padding + cells[at] if self._is_numeric[at] else cells[at] + padding)
        line = Text((indent + _GAP.join(padded)).rstrip())
        if self._ends_in_name:
            name_starts = len(indent) + sum(self._widths[at] + len(_GAP) for at in columns[:-1])
            line.truncate(max(width, name_starts + _INDEX_WIDTH), overflow="ellipsis")
        return line

    def _own_line(self, cells: Sequence[str], moved: Sequence[int], width: int) -> Text:
        line = Text(cells[0])
        for at in moved:
            if (
                cells[at]
                and line.cell_len + cell_len(note := f"{_GAP}{self._headers[at]}: {cells[at]}")
                <= width
            ):
                line.append(note, "dim")
        return line

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        width, columns = options.max_width, list(range(len(self._headers)))
        is_one_line = self._least_width(columns) <= width
        indent, moved = "" if is_one_line else _INDENT, []
        if not is_one_line:
            columns.remove(0)
            if len(indent) + self._least_width(columns) > width:
                columns, moved = [at for at in columns if at not in self._minor], self._minor
        header = self._line(self._headers, columns, width, indent)
        header.stylize("bold")
        yield header
        for cells in self._rows:
            if not is_one_line:
                yield self._own_line(cells, moved, width)
            yield self._line(cells, columns, width, indent)
