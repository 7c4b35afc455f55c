"""This module defines `sweep.Run`, the public view of a run folder."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from sweep.store.stored import StoredRun


@dataclass(frozen=True, eq=False)
class Run:
    """A Run holds a sweep's results. Get one from `sweep.run` or `sweep.open_run`."""

    location: str
    winners: pa.Table = field(repr=False)
    libraries: pa.Table = field(repr=False)
    sequences: list[dict[str, Any]] = field(repr=False)
    complete: bool  # every problem has a winner and every sequence a time, unless it was left out
    _stored: StoredRun = field(repr=False)

    @property
    def results(self) -> pa.Table:
        """Returns every trial. There may be millions, so they are read on first use."""
        return self._stored.results


def _complete(stored: StoredRun) -> bool:
    jobs = len(stored.problems) + len(stored.manifest.get("sequences", ()))
    by_model = defaultdict(list)
    for row in stored.winners.select(["device", "time_us", "left_out"]).to_pylist():
        by_model[row["device"]].append(row)
    for record in stored.sequences:
        by_model[record["device"]].append(record)
    return bool(by_model) and all(
        any(row["time_us"] is not None for row in rows)
        and sum(row["time_us"] is not None or row["left_out"] for row in rows) == jobs
        for rows in by_model.values()
    )


def open_run(location: str | os.PathLike[str]) -> Run:
    """Reads a run's folder or URI, finished or not. It needs no GPU, and writes nothing.

    Raises SweepError if the location is not a run folder.
    """
    return public_run(StoredRun(os.fspath(location)))


def public_run(stored: StoredRun) -> Run:
    complete = _complete(stored)
    return Run(
        stored.location, stored.winners, stored.libraries, stored.sequences, complete, stored
    )
