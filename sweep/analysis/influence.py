"""This module finds which parameters of a problem's solutions correlate with their speed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sweep.core.tables import Row
from sweep.providers.names import parse_name
from sweep.search.parameters import SPLITS, TILE_COLUMNS, TILE_ROWS, as_numbers

_FEWEST_SOLUTIONS, _LEAST_SHARE, _MOST_SHOWN = 8, 0.02, 6
_MOST_COLUMNS = 256  # names that hold a hash would otherwise add one each
_MOST_PARSED_CHARACTERS = 4_000_000  # names are read in Python, so this bounds the time
_ABSENT = -np.inf  # a value of its own, since a name without a parameter does not say that it is 0


class Influence:
    """Influence ranks the parameters in solutions' names by the variance that they explain."""

    def __init__(self) -> None:
        self._columns = {name: at for at, name in enumerate((TILE_ROWS, TILE_COLUMNS, SPLITS))}
        self._rows: dict[str, NDArray[np.float64]] = {}
        self._characters = 0

    def _row(self, name: str) -> NDArray[np.float64]:
        if name not in self._rows:
            values = as_numbers(parse_name(name))
            for parameter in values:
                if len(self._columns) < _MOST_COLUMNS:
                    self._columns.setdefault(parameter, len(self._columns))
            self._rows[name] = np.array(
                [values.get(each, _ABSENT) for each in self._columns], float
            )
            self._characters += len(name)
        return self._rows[name]

    def rank(
        self, winner: str, names: Sequence[str], log_slowdowns: NDArray[np.float64]
    ) -> list[Row] | None:
        """Returns the parameters that explain the most, each taken alone.

        A value is None where the name lacks the parameter. Returns None once the limit on parsing
        names is reached.
        """
        if len(names) < _FEWEST_SOLUTIONS or not np.ptp(log_slowdowns):
            return []
        if self._characters > _MOST_PARSED_CHARACTERS and not self._rows.keys() >= set(names):
            return None
        rows = [self._row(name) for name in (winner, *names)]
        table = np.full((len(rows), len(self._columns)), _ABSENT)
        for position, row in enumerate(rows):
            table[position, : len(row)] = row
        variance = float(log_slowdowns.var(ddof=1))
        columns: dict[bytes, Row] = {}  # parameters that always agree are shown once
        for name, column in zip(self._columns, table.T, strict=True):
            varies = (column[1:] != column[1]).any()
            if varies and (found := _effect(column[1:], log_slowdowns, variance)):
                own = {"parameter": name, "winner": _shown(column[0])}
                columns.setdefault(column.tobytes(), own | found)
        return sorted(columns.values(), key=lambda row: -row["share"])[:_MOST_SHOWN]


def _shown(value: float) -> float | None:
    return None if value == _ABSENT else float(value)


def _effect(
    column: NDArray[np.float64], log_slowdowns: NDArray[np.float64], variance: float
) -> Row | None:
    values = np.unique(column)
    if 2 * len(values) > len(column):
        return None
    groups = values.searchsorted(column)
    means = np.bincount(groups, log_slowdowns) / np.bincount(groups)
    # Adjusted for degrees of freedom, or a parameter would count merely for having many values.
    within = np.square(log_slowdowns - means[groups]).sum() / (len(column) - len(values))
    if (share := 1 - within / variance) < _LEAST_SHARE:
        return None
    best, worst = means.argmin(), means.argmax()
    return {
        "share": round(float(share), 3),
        "best": _shown(values[best]),
        "worst": _shown(values[worst]),
        "ratio": round(float(2 ** (means[worst] - means[best])), 2),
    }
