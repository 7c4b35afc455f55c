"""This module measures how far each problem's solutions are behind its winner."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweep.analysis.histograms import Histograms
from sweep.analysis.influence import Influence
from sweep.core.tables import Row

MOST_ANALYSED = 500
_SAMPLED_SOLUTIONS, _MOST_PER_PROBLEM = 200_000, 2000
_FIRST_STAGES = ("screen", "fixed")  # where every solution appears, and only once


class Spread:
    """A Spread builds a histogram of each problem's solution times, batch by batch.

    The `winners` that it is given must all have a solution, and the heaviest must come first.
    """

    def __init__(self, winners: Sequence[Row]) -> None:
        self._winners, self._rng = winners, np.random.default_rng(0)
        self._ids, self._providers, self._dense_providers = (
            pa.array([row[name] or "" for row in winners], pa.string())
            for name in ("problem_id", "provider", "dense_provider")
        )
        self._times_us = np.array([row["time_us"] for row in winners], float)
        self._speedups = np.array([row["speedup"] for row in winners], float)
        self._histograms = Histograms()
        each = min(_MOST_PER_PROBLEM, _SAMPLED_SOLUTIONS / np.clip(len(winners), 1, MOST_ANALYSED))
        self._sampled = np.array([each / max(row["solutions_tried"], 1) for row in winners], float)
        self._sampled[MOST_ANALYSED:] = 0
        self._samples: dict[int, list[pa.Table]] = defaultdict(list)

    def add(self, trials: pa.Table) -> None:
        position = pc.index_in(trials["problem_id"], self._ids)
        dense = pc.equal(trials["provider"], self._dense_providers.take(position))
        timed = pc.and_(pc.equal(trials["status"], "ok"), pc.greater(trials["time_us"], 0))
        first = pc.and_(timed, pc.is_in(trials["stage"], pa.array(_FIRST_STAGES)))
        rows = np.flatnonzero(pc.and_not(first, dense).fill_null(False).to_numpy())
        if not len(rows):
            return
        at = position.take(rows).to_numpy()
        times_us, baselines_us = (trials[c].to_numpy()[rows] for c in ("time_us", "yardstick_us"))
        # Stages ran at other clocks. Where there is a default, it puts them on one scale.
        winner_us = baselines_us / self._speedups[at]
        octaves = np.log2(times_us / np.where(winner_us > 0, winner_us, self._times_us[at]))
        providers = trials["provider"].take(rows)
        self._histograms.add(at, providers, octaves)

        own = pc.equal(providers, self._providers.take(at)).to_numpy()
        kept = np.flatnonzero(own & (self._rng.random(len(at)) < self._sampled[at]))
        kept = kept[np.argsort(at[kept], kind="stable")]
        sample = pa.table({"name": trials["solution"].take(rows[kept]), "octaves": octaves[kept]})
        runs = np.unique(at[kept], return_index=True, return_counts=True)
        for problem, start, length in zip(*runs, strict=True):
            self._samples[problem].append(sample.slice(start, length))

    def by_problem(self) -> dict[str, Row]:
        influence, found = Influence(), {}
        default_octaves = np.nan_to_num(np.log2(self._speedups)).tolist()
        histograms = dict(self._histograms.fitted(default_octaves))
        for at, winner in enumerate(self._winners):
            ranked: list[Row] | None = [] if at < MOST_ANALYSED else None
            if at in self._samples:
                sample = pa.concat_tables(self._samples[at])
                names, octaves = sample["name"].to_pylist(), sample["octaves"].to_numpy()
                ranked = influence.rank(winner["solution"], names, octaves)
            found[winner["problem_id"]] = {"spread": histograms.get(at), "parameters": ranked}
        return found
