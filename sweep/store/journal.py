"""This module keeps the journal: numbered Arrow IPC files in trials/, each written once.

A file holds the trials that arrived within a second and, in its schema's metadata, the outcomes
that they led to. The two are therefore stored together or not at all.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.tables import TRIALS
from sweep.core.trials import LayerTimes, Outcome, ProblemResult, SequenceTimes
from sweep.store import segment
from sweep.store.files import Files
from sweep.store.lock import Guard
from sweep.store.segment import Record

FOLDER = "trials"
_SEGMENT_NAME = re.compile(r"(\d+)\.arrow")
_FLUSH_S = 1.0
_SETTLED_RECALLED = 16  # so that a resumed search does not start from nothing
_MOST_WAITING_ROWS = 500_000  # beyond this the driver waits for the disk, and so bounds its memory

Outcomes = dict[str, dict[str, Outcome]]  # by device model, then by problem or sequence id


def _decode(record: Record) -> Outcome:
    if result := record.get("verdict"):
        return ProblemResult.from_dict(result)
    layers = tuple(LayerTimes(**layer) for layer in record["pass"]["layers"])
    return SequenceTimes(**record["pass"] | {"layers": layers})


def _encode(model: str, job_id: str, outcome: Outcome) -> Record:
    if isinstance(outcome, ProblemResult):
        return {"device": model, "id": job_id, "verdict": outcome.as_dict()}
    return {"device": model, "id": job_id, "pass": asdict(outcome)}


def is_settled(outcome: Outcome) -> bool:
    provisional = isinstance(outcome, ProblemResult) and (outcome.pending or outcome.is_quick)
    return outcome.time_us is not None and not provisional


@dataclass
class Contents:
    """Contents is an index of what a journal holds. The rows themselves stay on disk."""

    files: Files
    segments: list[str] = field(default_factory=list)
    damaged: dict[str, int] = field(default_factory=dict)  # with the trials that could be read
    outcomes: Outcomes = field(default_factory=lambda: defaultdict(dict))
    problem_ids: dict[str, set[tuple[str, str]]] = field(default_factory=dict)  # by segment
    wrong: dict[str, str] = field(default_factory=dict)  # `row_keys` -> reason
    # By device model and id: the segment in which a problem last ended without a winner.
    failed_in: dict[tuple[str, str], str] = field(default_factory=dict)
    # By such a segment: what was wrong up to there. A later attempt is judged afresh.
    wrong_through: dict[str, dict[str, str]] = field(default_factory=dict)

    def note(self, name: str, table: pa.Table, records: Iterable[Record]) -> None:
        self.segments.append(name)
        pairs = table.group_by(["device", "problem_id"], use_threads=False).aggregate([])
        self.problem_ids[name] = {(row["device"], row["problem_id"]) for row in pairs.to_pylist()}
        wrong = table.filter(pc.equal(table["status"], "wrong"))
        keys, reasons = row_keys(wrong).to_pylist(), wrong["reason"].to_pylist()
        self.wrong.update(zip(keys, reasons, strict=True))
        for record in records:
            outcome = self.outcomes[record["device"]][record["id"]] = _decode(record)
            if isinstance(outcome, ProblemResult) and not (outcome.winner or outcome.left_out):
                self._note_failure(record["device"], record["id"], name)

    def _note_failure(self, model: str, id: str, segment: str) -> None:
        self.failed_in[model, id] = segment
        for key in [key for key in self.wrong if key.startswith(f"{model}\n{id}\n")]:
            self.wrong_through.setdefault(segment, {})[key] = self.wrong.pop(key)

    def table(self, name: str) -> pa.Table:
        trials = _read(self.files, name).trials
        return TRIALS.empty_table() if trials is None else trials

    def tables(self) -> Iterator[pa.Table]:
        return map(self.table, self.segments)

    @property
    def last_name(self) -> str:
        return max([*self.segments, *self.damaged], default="")

    def timed(self) -> Outcomes:
        """Returns the outcomes that a resume keeps. It retries failures, which may be mended."""
        return self._where(lambda outcome: outcome.time_us is not None)

    def settled(self) -> Outcomes:
        """Returns the outcomes to which a resume has nothing to add."""
        return self._where(is_settled)

    def _where(self, holds: Callable[[Outcome], bool]) -> Outcomes:
        return {
            model: {id: each for id, each in outcomes.items() if holds(each)}
            for model, outcomes in self.outcomes.items()
        }

    def histories(self) -> dict[str, dict[str, list[pa.RecordBatch]]]:
        """Returns the trials of unsettled problems and the last few settled, by model and id.

        An attempt that ended without a winner is left out, so that its solutions are tried again.
        """
        settled = {
            model: set(list(outcomes)[:-_SETTLED_RECALLED])
            for model, outcomes in self.settled().items()
        }
        found: dict[str, dict[str, list[pa.RecordBatch]]] = defaultdict(lambda: defaultdict(list))
        for name, pairs in self.problem_ids.items():
            if unsettled := [
                (model, id)
                for model, id in pairs
                if id not in settled.get(model, ()) and name > self.failed_in.get((model, id), "")
            ]:
                table = self.table(name)
                for model, id in unsettled:
                    is_own = (pc.field("device") == model) & (pc.field("problem_id") == id)
                    found[model][id] += table.filter(is_own).to_batches()
        return found


def row_keys(table: pa.Table) -> pa.ChunkedArray:
    """Returns one string per row, which names its device model, problem and solution."""
    columns = [table[name] for name in ("device", "problem_id", "provider", "solution")]
    return pc.binary_join_element_wise(*columns, "\n")


def segment_names(files: Files) -> list[str]:
    return list(filter(_SEGMENT_NAME.fullmatch, files.names(FOLDER)))


def _read(files: Files, name: str) -> segment.Segment:
    return segment.decode(files.read(f"{FOLDER}/{name}") or b"")


def read_journal(files: Files, names: Iterable[str] | None = None) -> Contents:
    contents = Contents(files)
    for name in segment_names(files) if names is None else names:
        trials, records = _read(files, name)
        if trials is not None:
            contents.note(name, trials, records or ())
        if records is None:
            contents.damaged[name] = 0 if trials is None else trials.num_rows
    return contents


class JournalWriter:
    """A JournalWriter appends from its own thread, so that a slow disk never stalls a GPU."""

    def __init__(self, contents: Contents, guard: Guard) -> None:
        self._contents, self._guard = contents, guard
        self._next_number = int(contents.last_name.partition(".")[0] or 0) + 1
        self._batches: list[pa.RecordBatch] = []
        self._records: list[Record] = []
        self._rows = 0
        self._closing = False
        self._error: Exception | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def append(
        self, model: str, job_id: str, trials: pa.RecordBatch | None, outcome: Outcome | None
    ) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._rows < _MOST_WAITING_ROWS or self._error)
            self.raise_if_failed()
            if trials:
                self._batches.append(trials)
                self._rows += trials.num_rows
            if outcome:
                self._records.append(_encode(model, job_id, outcome))
            if self._rows >= _MOST_WAITING_ROWS:
                self._changed.notify_all()

    def raise_if_failed(self) -> None:
        if self._error:
            raise self._error

    def close(self) -> None:
        """Stores whatever is still waiting."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        self.raise_if_failed()

    def _keep_writing(self) -> None:
        closing = False
        while not closing and not self._error:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._closing or self._rows >= _MOST_WAITING_ROWS, _FLUSH_S
                )
                batches, records, closing = self._batches, self._records, self._closing
                self._batches, self._records, self._rows = [], [], 0
                self._changed.notify_all()
            try:
                if batches or records:
                    self._write(batches, records)
            except Exception as error:  # raised again in the driver's own thread
                with self._changed:
                    self._error = error
                    self._changed.notify_all()

    def _write(self, batches: list[pa.RecordBatch], records: list[Record]) -> None:
        table = pa.Table.from_batches(batches, TRIALS).combine_chunks()
        name, data = f"{self._next_number:08d}.arrow", segment.encode(table, records)
        self._guard()
        self._contents.files.write(f"{FOLDER}/{name}", data)
        self._next_number += 1
        self._contents.note(name, table, records)
