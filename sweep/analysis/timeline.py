"""This module reconstructs what each worker did, and when."""

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.tables import Row

_MOST_CELLS, _CELLS_PER_WORKER = 3000, 8
_LONGEST_SILENCE_MS = 60_000  # after a longer one, the worker is taken to have stood idle
_FOLDS = {"first_ms": "min", "last_ms": "max", "trials": "sum", "faults": "sum"}


class Timeline:
    """A Timeline folds batches of trials into a bounded number of time buckets for each worker."""

    def __init__(self) -> None:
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
        groups = keyed.group_by(["worker", "bucket"], use_threads=False).aggregate([*folds.items()])
        named = {name: groups[f"{name}_{fold}"] for name, fold in folds.items()}
        return pa.table({"worker": groups["worker"], **named})

    def spans(self) -> list[Row]:
        """Returns spans, each from a worker's previous report to its last on the same problem."""
        order = [("worker", "ascending"), ("last_ms", "ascending")]
        spans: list[Row] = []
        for cell in (row for cells in self._cells for row in cells.sort_by(order).to_pylist()):
            last = spans[-1] if spans and spans[-1]["worker"] == cell["worker"] else None
            if last and cell["first_ms"] - last["last_ms"] <= _LONGEST_SILENCE_MS:
                cell["first_ms"] = last["last_ms"]
                if last["problem_id"] == cell["problem_id"] and not last["faults"]:
                    cell["first_ms"] = spans.pop()["first_ms"]
                    cell["trials"] += last["trials"]
            spans.append(cell)
        return spans
