"""This module counts solutions by their time, in bins that fit each problem's range."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sweep.core.tables import Row

_FINE_PER_OCTAVE, _MOST_BINS = 256, 48
_KEYS = ["problem", "provider", "bin"]


class Histograms:
    """Histograms counts octaves, log2(time / the winner's time), by problem and provider.

    It counts in fine bins, and merges them once a problem's range is known.
    """

    def __init__(self) -> None:
        self._counts: list[pa.Table] = []

    def add(
        self, problems: NDArray[np.int32], providers: pa.ChunkedArray, octaves: NDArray[np.float64]
    ) -> None:
        bins = np.floor(octaves * _FINE_PER_OCTAVE).astype(np.int32)
        table = pa.table([problems, providers, bins], _KEYS)
        self._counts.append(table.group_by(_KEYS, use_threads=False).aggregate([([], "count_all")]))

    def fitted(self, default_octaves: Sequence[float]) -> Iterator[tuple[int, Row]]:
        """Yields each problem that has any count, with its histogram.

        Bin `first + i` starts at `(first + i) / per_octave` octaves. The bins are wide enough that
        few of them span the solutions, the winner and the default.
        """
        if not self._counts:
            return
        table = pa.concat_tables(self._counts).sort_by("problem")
        problems, fine, counts = (table[c].to_numpy() for c in ("problem", "bin", "count_all"))
        providers = table["provider"].combine_chunks().dictionary_encode()
        names, codes = providers.dictionary.to_pylist(), providers.indices.to_numpy()
        runs = np.unique(problems, return_index=True, return_counts=True)
        for problem, start, length in zip(*runs, strict=True):
            own = slice(start, start + length)
            marks = 0, int(default_octaves[problem] * _FINE_PER_OCTAVE)
            low, high = min(*marks, int(fine[own].min())), max(*marks, int(fine[own].max()))
            width = 1
            while high // width - low // width >= _MOST_BINS:
                width *= 2
            bins = fine[own] // width
            first = int(bins.min())
            by_provider = {
                names[code]: np.bincount(bins - first, counts[own] * (codes[own] == code))
                for code in np.unique(codes[own])
            }
            histogram = {
                "first": first,
                "per_octave": _FINE_PER_OCTAVE / width,
                "counts": {name: each.astype(int).tolist() for name, each in by_provider.items()},
            }
            yield int(problem), histogram
