"""This module adds one layer's winners to a table, so that no tuned count gets a row that loses.

aiter rounds a count up until it finds a row, so a new row also serves counts that have none.
"""

from collections.abc import Mapping
from typing import NamedTuple

from sweep.exporters.aiter.rows import Cells, Key, rows_found
from sweep.exporters.servers.entries import Tuned
from sweep.servers.aiter_catalog import solution_name
from sweep.servers.aiter_tables import Table

Rows = dict[Key, Cells]  # in the file's order


class LayerRows(NamedTuple):
    """LayerRows are what a layer adds to a table, and the winners that it had to leave out."""

    winners: Rows
    copies: Rows  # of old rows, which keep a count from being rounded onto a winner
    left_out: dict[Key, Key]  # each winner's key, and the key of the count that it would harm


def with_added(old: Rows, added: Rows) -> Rows:
    """Returns the rows with the added ones last, which is where A8W8's compiled lookup looks."""
    return {key: cells for key, cells in old.items() if key not in added} | added


def layer_rows(table: Table, old: Rows, tuned: Mapping[Key, Tuned], winners: Rows) -> LayerRows:
    """Decides for the rows that share a device, N and K. The heaviest winner must come last."""

    def served(rows: Rows, key: Key) -> str:
        for_split, for_kernel = (found and rows[found] for found in rows_found(table, rows, key))
        name = for_kernel["kernelName"] if for_kernel else ""
        return solution_name(name, for_split["splitK"] if for_split else 0)

    def is_harmed(rows: Rows, key: Key) -> bool:
        if key in result.winners:  # another type's row may take its kernel away
            return served(rows, key) != served({key: winners[key]}, key)
        return served(rows, key) not in (served(old, key), *tuned[key].harmless)

    result = LayerRows(dict(winners), {}, {})
    was_copied = set[Key]()
    while True:
        added = result.copies | result.winners
        rows = with_added(old, added)
        if not (harmed := next((key for key in tuned if is_harmed(rows, key)), None)):
            return result
        today, for_kernel = rows_found(table, old, harmed)
        if today and today == for_kernel and harmed not in {*rows, *was_copied}:
            was_copied.add(harmed)
            result.copies[harmed] = old[today] | {"M": str(harmed.tokens)}
            continue
        # Where two types share a count in A8W8, this is the row of the lighter.
        culprit = next(each for each in rows_found(table, rows, harmed) if each in added)
        assert culprit
        if result.winners.pop(culprit, None):
            result.left_out[culprit] = harmed
        result.copies.pop(culprit, None)
