"""This module holds what is common to the kinds of log line that each describe one GEMM."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.workload import Entry, Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.expansion import MOST_PROBLEMS
from sweep.readers.rocm.bench_calls import BenchCall, LeftOut
from sweep.readers.unreadable import skip_unreadable

CUT_OFF = LeftOut("this logged line is cut off, wrapped or broken into")


class LoggedCall(NamedTuple):
    """A LoggedCall is what one distinct line says, with notes on what was assumed."""

    entry: Entry
    notes: list[str]

    @classmethod
    def of(cls, call: BenchCall | LeftOut, calls: int) -> "LoggedCall | LeftOut":
        if isinstance(call, LeftOut):
            return call
        entry = Entry(call.problem, call.timing, calls, from_rocblas=call.from_rocblas)
        return cls(entry, call.notes)


class LineReader(ABC):
    """A LineReader collects one kind of line from one log, and then reads each distinct one."""

    marker: ClassVar[str]  # text that such lines have, and that is quick to search for

    def __init__(self, file: str, defaults: InputDefaults, workload: Workload) -> None:
        self._file, self._defaults, self._workload = file, defaults, workload
        self._tallies: dict[str, list[int]] = {}  # each record's first line, and its repeats

    def may_be_in(self, block: str) -> bool:
        return block.rfind(self.marker) >= 0  # over twice as quick as `in`, for so short a text

    @abstractmethod
    def records(self, line: str) -> Iterator[str]:
        """Yields the line's text about each GEMM, without what varies from call to call."""

    @abstractmethod
    def read(self, record: str, place: str, repeats: int) -> LoggedCall | LeftOut | None:
        """Reads a record, or returns None if it adds nothing to the others.

        An InputError costs only this record, since nobody typed it.
        """

    def identity(self, problem: Problem) -> tuple[object, ...]:
        """Returns what this kind of line and any other agree on, for one call."""
        shape = problem.m, problem.n, problem.k, problem.batch, problem.trans_a, problem.trans_b
        return *shape, problem.a_type.partition("_")[0], problem.b_type.partition("_")[0]

    def take(self, number: int, line: str) -> bool:
        """Records the line if it is of this kind, and returns whether it is."""
        is_taken = False
        for record in self.records(line):
            if "#" in line and line.lstrip().startswith("#"):
                break
            is_taken = True
            if tally := self._tallies.get(record):
                tally[1] += 1
                continue
            self._tallies[record] = [number, 1]
            if len(self._tallies) > MOST_PROBLEMS:
                raise InputError(
                    f"{self._file}:{number}",
                    f"there are over {MOST_PROBLEMS:,} different calls; split the file",
                )
        return is_taken

    def add_problems(self, listed: list[Problem]) -> list[Problem]:
        """Adds and returns the problems, but for those that the log has `listed` more exactly."""
        workload, added, errors = self._workload, [], []
        known = set(map(self.identity, listed if self._tallies else ()))
        for record, (number, repeats) in self._tallies.items():
            place = f"{self._file}:{number}"
            try:
                call = self.read(record, place, repeats)
            except InputError as error:
                errors.append((error, repeats))
                continue
            if call is None:
                continue
            if isinstance(call, LeftOut):
                workload.skipped.add(place, call.reason, repeats)
            elif known and self.identity(call.entry.problem) in known:
                why = "the log has this GEMM in a more exact form too; it is counted once"
                workload.notes.add(place, why, repeats)
            else:
                workload.add_entry(call.entry, listed=call.entry.calls)
                added.append(call.entry.problem)
                for note in call.notes:
                    workload.notes.add(place, note, call.entry.calls)
        skip_unreadable(errors, workload)
        return added
