"""This module reconstructs what each worker did, and when."""

from itertools import pairwise
from math import inf
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.tables import Row

_MOST_CELLS, _CELLS_PER_WORKER = 3000, 8
_LONGEST_SILENCE_MS = 60_000  # after a longer one, the worker is taken to have stood idle
_USUAL_TASK_MS = 1000
_FOLDS = {"first_ms": "min", "last_ms": "max", "trials": "sum", "faults": "sum"}


class Timeline:
    """A Timeline folds batches of trials into a bounded number of time buckets for each worker."""

    def __init__(self, begun_ms: int = 0) -> None:
        self._begun_ms = begun_ms  # when the run began
        self._bucket_ms = 1
        self._cells: list[pa.Table] = []

    def add(self, trials: pa.Table) -> None:
        at_ms = trials["reported_at"].cast(pa.int64())
        faults = pc.is_in(trials["status"], pa.array(["crashed", "timed_out"])).cast(pa.int64())
        columns = {"worker": trials["worker"], "problem_id": trials["problem_id"]}
        columns |= {"first_ms": at_ms, "last_ms": at_ms}
        columns |= {"trials": pa.repeat(1, trials.num_rows), "faults": faults}
        cells = self._folded(pa.concat_tables([*self._cells, pa.table(columns)]))
        workers = pc.count_distinct(cells["worker"]).as_py()
        while cells.num_rows > max(_MOST_CELLS, _CELLS_PER_WORKER * workers):
            self._bucket_ms *= 2
            cells = self._folded(cells)
        self._cells = [cells]

    def _folded(self, cells: pa.Table) -> pa.Table:
        folds = {"problem_id": "last"} | _FOLDS
        keyed = cells.append_column("bucket", pc.divide(cells["last_ms"], self._bucket_ms))
        # Problems share a cell only in a long run, and never that of a worker's first report.
        apart = pc.or_(_is_first_report(cells), self._bucket_ms == 1)
        keyed = keyed.append_column("apart", pc.if_else(apart, cells["problem_id"], ""))
        keys = ["worker", "bucket", "apart"]
        groups = keyed.group_by(keys, use_threads=False).aggregate([*folds.items()])
        named = {name: groups[f"{name}_{fold}"] for name, fold in folds.items()}
        return pa.table({"worker": groups["worker"], **named})

    def spans(self) -> list[Row]:
        """Returns spans, each from a worker's previous report to its last on the same problem.

        Where no recent report precedes a span, its start is `estimated`.
        """
        order = [("worker", "ascending"), ("last_ms", "ascending")]
        cells = [row for table in self._cells for row in table.sort_by(order).to_pylist()]
        gaps_ms = [b["first_ms"] - a["last_ms"] for a, b in pairwise(cells) if _follows(a, b)]
        task_ms = median_high([gap for gap in gaps_ms if gap > 0] or [_USUAL_TASK_MS])
        spans: list[Row] = []
        for cell in cells:
            if spans and _follows(last := spans[-1], cell):
                cell["first_ms"] = last["last_ms"]
                if last["problem_id"] == cell["problem_id"] and not last["faults"]:
                    last["trials"] += cell["trials"]
                    last |= {"last_ms": cell["last_ms"], "faults": cell["faults"]}
                    continue
            else:
                # A node's clock may be behind the driver's, which dated the run.
                earliest_ms = self._begun_ms if self._begun_ms < cell["first_ms"] else -inf
                cell |= {
                    "first_ms": max(cell["first_ms"] - task_ms, earliest_ms),
                    "estimated": True,
                }
            spans.append(cell)
        return spans


def _is_first_report(cells: pa.Table) -> pa.ChunkedArray:
    firsts = cells.group_by("worker", use_threads=False).aggregate([("last_ms", "min")])
    own = pc.index_in(cells["worker"], firsts["worker"].combine_chunks())
    return pc.equal(cells["last_ms"], firsts["last_ms_min"].take(own))


def _follows(earlier: Row, later: Row) -> bool:
    silence_ms = later["first_ms"] - earlier["last_ms"]
    return bool(earlier["worker"] == later["worker"] and silence_ms <= _LONGEST_SILENCE_MS)
