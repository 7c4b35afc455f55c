"""This module collects every failed trial, in a form that stays small for millions of them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sweep.analysis.reasons import causes_of, plain_reasons

_COLUMNS = ("problem_id", "provider", "solution", "status", "stage", "worker", "reason")


class Column(NamedTuple):
    """A Column holds its distinct values once, and for each row the position of its value."""

    values: list[str]
    codes: NDArray[np.int32]


class Failures:
    """Failures collects the failed trials, batch by batch."""

    def __init__(self) -> None:
        self._chunks: dict[str, list[pa.DictionaryArray]] = {name: [] for name in _COLUMNS}

    def add(self, trials: pa.Table) -> None:
        if not (failed := trials.filter(pc.not_equal(trials["status"], "ok"))).num_rows:
            return
        columns = {name: failed[name].fill_null("") for name in _COLUMNS}
        # An index follows from its name, so one code serves both.
        indexes = failed["solution_index"].cast(pa.string()).fill_null("")
        columns["solution"] = pc.binary_join_element_wise(indexes, columns["solution"], " ")
        for name, column in columns.items():
            self._chunks[name].append(column.combine_chunks().dictionary_encode())

    def columns(self) -> dict[str, Column]:
        """Returns columns with a row for each failed trial. A problem's rows are adjacent.

        A `solution` is its index, which may be empty, a space and its name. The column `cause`
        differs from the others: it has a row for each value of `reason`.
        """
        kind = pa.dictionary(pa.int32(), pa.string())
        arrays = {
            name: pa.chunked_array(chunks, kind).combine_chunks()
            for name, chunks in self._chunks.items()
        }
        reasons = plain_reasons(arrays["reason"].dictionary).dictionary_encode()
        arrays["reason"] = reasons.take(arrays["reason"].indices)
        order = np.argsort(arrays["problem_id"].indices.to_numpy(), kind="stable")
        columns = {
            name: Column(array.dictionary.to_pylist(), array.indices.to_numpy()[order])
            for name, array in arrays.items()
        }
        return columns | {"cause": _causes(reasons.dictionary)}


def _causes(reasons: pa.Array) -> Column:
    causes = causes_of(reasons).dictionary_encode()
    codes = causes.indices.to_numpy()
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    # A cause with only one reason keeps its numbers.
    names = pc.if_else(pa.array(counts == 1), reasons.take(firsts), causes.dictionary)
    return Column(names.to_pylist(), codes)
